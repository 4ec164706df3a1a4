#include "daemon/perf_data/naming/stack_walker.h"

#include <bit>

#include "daemon/base/byte_reader.h"
#include "daemon/perf_data/naming/arch/registers.h"

namespace kheat::perf {
namespace {

constexpr std::uint64_t kStackWord = sizeof(std::uint64_t);
constexpr user_stack_end kWalkGoesOn = USER_STACK_NONE;
// A frame pointer that is further from the stack pointer is taken to be none.
constexpr std::uint64_t kLargestFrame = 1U << 20U;
// Go on arm64 keeps a function's frame record below its stack pointer.
constexpr std::uint64_t kRecordBelowSp = UNWIND_HAS_LINK_REGISTER != 0 ? kStackWord : 0;

std::optional<std::uint64_t> sampled_register(const Sample& sample, const perf_event_attr& attr,
                                              unsigned bit) {
  const std::uint64_t mask = attr.sample_regs_user;
  if (sample.registers.empty() || (mask >> bit & 1U) == 0) return std::nullopt;
  const auto before = std::popcount(mask & ((std::uint64_t{1} << bit) - 1));
  return ByteReader(sample.registers, before * kStackWord).read<std::uint64_t>();
}

// One walk. Its steps are those of bpf/unwind/frame.bpf.h.
class CopyWalk {
 public:
  CopyWalk(const Sample& sample, const perf_event_attr& attr) : copy_(sample.stack) {
    for (std::size_t number = 0; number < registers_.size(); ++number) {
      set(number, sampled_register(sample, attr, kRegisterBits[number]));
    }
    copy_start_ = registers_[UNWIND_SP];
    if (sample.mode != PERF_RECORD_MISC_USER) registers_[UNWIND_PC] = place_of_entry(registers_);
  }

  std::uint64_t pc() const { return registers_[UNWIND_PC]; }
  // The pc is where the code stopped, and not a return address.
  bool is_interrupted() const { return is_interrupted_; }

  user_stack_end step(const unwind_rule& rule) {
    if (!get(UNWIND_SP)) return USER_STACK_NO_RULE;
    switch (rule.kind) {
      case UNWIND_ROOT:
        return USER_STACK_WHOLE;
      case UNWIND_NONE:
        return step_by_frame_pointer();
      case UNWIND_SIGNAL:
        return step_over_signal();
      case UNWIND_REGISTER:
      case UNWIND_LOAD:
      case UNWIND_PLT:
        return step_by_rule(rule);
      default:
        return USER_STACK_NO_RULE;
    }
  }

 private:
  using Word = std::optional<std::uint64_t>;

  Word get(std::size_t number) const {
    return number < registers_.size() && (known_ >> number & 1U) != 0 ? Word(registers_[number])
                                                                      : std::nullopt;
  }

  void set(std::size_t number, Word value) {
    const std::uint64_t bit = std::uint64_t{1} << number;
    known_ = value ? known_ | bit : known_ & ~bit;
    registers_[number] = value.value_or(0);
  }

  Word word_at(std::uint64_t address) const {
    ByteReader in(copy_, address - copy_start_);
    const auto word = in.read<std::uint64_t>();
    return in.sound() ? Word(word) : std::nullopt;
  }

  // In an epilogue, a rule may still point at a slot that has been popped, and so is below the
  // copy. The register has its caller's value again by then.
  Word restored(std::size_t number, std::int16_t place, std::uint64_t origin) const {
    if (place == UNWIND_SAME) return get(number);
    if (place == UNWIND_AT_FP) {
      return get(UNWIND_FP) ? word_at(registers_[UNWIND_FP]) : std::nullopt;
    }
    if (place % 8 != 0) return std::nullopt;
    const std::uint64_t slot = origin + place;
    return is_interrupted_ && slot < copy_start_ ? get(number) : word_at(slot);
  }

  void enter_caller(std::uint64_t pc, std::uint64_t sp, Word fp, Word base_pointer) {
    known_ = 0;
    set(UNWIND_PC, code_address_in(pc));
    set(UNWIND_SP, sp);
    set(UNWIND_FP, fp);
    set(UNWIND_BASE_POINTER, base_pointer);
    is_interrupted_ = false;
  }

  Word base_of(const unwind_rule& rule) const {
    if (rule.base != UNWIND_SP || is_sp_exact_) return get(rule.base);
    if ((rule.flags & UNWIND_HAS_FRAME_RECORD) == 0 || !get(UNWIND_FP)) return std::nullopt;
    const std::uint64_t base = registers_[UNWIND_FP] - rule.fp - rule.offset;
    return base - registers_[UNWIND_SP] <= kLargestFrame ? Word(base) : std::nullopt;
  }

  user_stack_end step_by_rule(const unwind_rule& rule) {
    const Word base = base_of(rule);
    if (!base) return USER_STACK_NO_RULE;
    std::uint64_t cfa = *base + rule.offset;
    if (rule.kind == UNWIND_LOAD) {
      const Word saved = word_at(cfa);
      if (!saved) return USER_STACK_UNREADABLE;
      cfa = *saved + rule.addend;
    } else if (rule.kind == UNWIND_PLT && static_cast<int>(pc() % 16) >= rule.addend) {
      cfa += kStackWord;
    }
    if (cfa < registers_[UNWIND_SP]) return USER_STACK_NO_RULE;
    const std::uint64_t origin =
        (rule.flags & UNWIND_SLOTS_NEAR_BASE) != 0 ? *base + UNWIND_NEAR_BASE_ORIGIN : cfa;
    const bool is_on_stack = rule.return_register == UNWIND_PC;
    const Word caller =
        is_on_stack ? word_at(origin + rule.return_address) : get(rule.return_register);
    if (!caller) return is_on_stack ? USER_STACK_UNREADABLE : USER_STACK_NO_RULE;
    enter_caller(*caller, cfa, restored(UNWIND_FP, rule.fp, origin),
                 restored(UNWIND_BASE_POINTER, rule.base_pointer, origin));
    is_sp_exact_ = (rule.flags & UNWIND_CFA_IS_LOWER_BOUND) == 0;
    return kWalkGoesOn;
  }

  // Interrupted code may still have its caller in the link register, so the record would skip it.
  user_stack_end step_by_frame_pointer() {
    const Word record = get(UNWIND_FP);
    if (!record || *record % kStackWord != 0 ||
        *record + kRecordBelowSp - registers_[UNWIND_SP] > kLargestFrame ||
        (UNWIND_HAS_LINK_REGISTER != 0 && is_interrupted_)) {
      return USER_STACK_NO_RULE;
    }
    const Word caller = word_at(*record + kStackWord);
    if (!caller) return USER_STACK_UNREADABLE;
    enter_caller(*caller, *record + 2 * kStackWord, word_at(*record), std::nullopt);
    is_sp_exact_ = UNWIND_HAS_LINK_REGISTER == 0;
    return kWalkGoesOn;
  }

  user_stack_end step_over_signal() {
    if (!is_sp_exact_) return USER_STACK_NO_RULE;
    const std::uint64_t saved = registers_[UNWIND_SP] + kSignalRegistersAt;
    for (std::size_t number = 0; number < registers_.size(); ++number) {
      set(number, word_at(saved + kSignalWords[number] * kStackWord));
    }
    is_interrupted_ = true;
    return get(UNWIND_PC) ? kWalkGoesOn : USER_STACK_UNREADABLE;
  }

  std::string_view copy_;
  std::uint64_t copy_start_ = 0;
  Registers registers_{};
  std::uint64_t known_ = 0;  // a bit for each register
  bool is_interrupted_ = true;
  bool is_sp_exact_ = true;  // otherwise it is a lower bound
};

// arm64's return from a signal handler has a symbol and no unwind entry.
bool returns_from_signal(const user::FileIndex& index, std::uint64_t file_offset) {
  const auto address = index.address_of(file_offset);
  const user::IndexedFunction* function = address ? index.function_at(*address) : nullptr;
  return function != nullptr && index.name_of(*function) == "__kernel_rt_sigreturn";
}

}  // namespace

unwind_rule rule_in_table(std::string_view table, std::uint64_t file_offset) {
  constexpr std::uint64_t kCell = 8;
  constexpr std::uint32_t kRuleMask = (1U << UNWIND_RULE_BITS) - 1;
  const auto header = ByteReader(table).read<unwind_header>();
  const auto entry = [&](std::uint64_t cell, std::uint64_t number) {
    return ByteReader(table, cell * kCell + number * sizeof(std::uint32_t)).read<std::uint32_t>();
  };
  const std::uint64_t bucket = (file_offset >> UNWIND_BUCKET_BITS) - header.first_bucket;
  if (bucket >= header.buckets) return {};
  const auto last_match = static_cast<std::uint32_t>(file_offset << UNWIND_RULE_BITS) | kRuleMask;
  std::uint64_t low = entry(UNWIND_HEADER_CELLS, bucket);
  for (std::uint64_t high = entry(UNWIND_HEADER_CELLS, bucket + 1); low < high;) {
    const std::uint64_t middle = (low + high) / 2;
    if (entry(header.rows_at, middle) <= last_match) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (low == 0) return {};
  const std::uint64_t number = entry(header.rows_at, low - 1) & kRuleMask;
  return ByteReader(table, header.rules_at * kCell + number * sizeof(unwind_rule))
      .read<unwind_rule>();
}

std::optional<std::uint64_t> sampled_pc(const Sample& sample, const perf_event_attr& attr,
                                        std::string_view architecture) {
  constexpr unsigned kOnX86 = 8;
  constexpr unsigned kOnArm64 = 32;
  if (architecture == "aarch64") return sampled_register(sample, attr, kOnArm64);
  if (architecture == "x86_64" || architecture == "i686") {
    return sampled_register(sample, attr, kOnX86);
  }
  return std::nullopt;
}

user_stack_end walk_stack_copy(const Sample& sample, const perf_event_attr& attr,
                               const user::AddressSpace& space, RecordedFiles& files,
                               std::vector<std::uint64_t>& frames) {
  CopyWalk walk(sample, attr);
  const user::CodeMapping* mapping = nullptr;
  while (frames.size() < USER_STACK_DEPTH) {
    const std::uint64_t address = walk.pc() - (walk.is_interrupted() ? 0 : 1);
    if (mapping == nullptr || !mapping->covers(address)) {
      mapping = space.at(address, mono_from_ns(sample.time));
    }
    if (mapping == nullptr) {
      if (frames.empty()) frames.push_back(walk.pc());
      return USER_STACK_NOT_CODE;
    }
    const user::FileContent* content = mapping->file ? &files.content_of(*mapping->file) : nullptr;
    unwind_rule rule{};
    if (content != nullptr && content->loaded) {
      const user::FileIndex& index = content->loaded->index;
      rule = rule_in_table(index.unwind_table(), address - mapping->bias);
      if (UNWIND_HAS_LINK_REGISTER != 0 && mapping->file->id.path == user::kVdsoPath &&
          returns_from_signal(index, walk.pc() - mapping->bias)) {
        rule.kind = UNWIND_SIGNAL;
      }
    }
    // Every frame but the first is like a return address.
    const bool follows_no_call = walk.is_interrupted() || rule.kind == UNWIND_SIGNAL;
    frames.push_back(walk.pc() + (!frames.empty() && follows_no_call ? 1 : 0));
    // Compiled code may have no frame pointer, so without its table there is no safe way on.
    if (content != nullptr && content->bound) return USER_STACK_NO_TABLE;
    if (const user_stack_end end = walk.step(rule); end != kWalkGoesOn) return end;
  }
  return USER_STACK_TOO_DEEP;
}

}  // namespace kheat::perf
