// Describes what each position in a function's bytecode or compiled code stands for.

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/runtimes/v8/functions.h"
#include "daemon/helper/parse/runtimes/v8/position_tables.h"

namespace kheat::user::v8 {
namespace {

// Young strings move at each collection, which a busy process makes many times a second.
constexpr int kReadAttempts = 3;

constexpr std::uint64_t kCodeStream = 32;
constexpr std::uint64_t kInliningBytes = 16;
constexpr std::uint64_t kDeoptimizationExitBytes = 4;
// The fields of deoptimization data that follow its inlined calls, and those of each entry there.
constexpr std::uint64_t kExitsStart = 8, kEagerExits = 16, kFirstEntry = 32;
constexpr std::uint64_t kEntryBytes = 24, kEntryRecord = 8;

// One attempt to read one object.
class CodeDescriber {
 public:
  CodeDescriber(const Build& build, const Version& version, Functions& functions,
                const ProcessMemory& memory)
      : build_(build), version_(version), functions_(functions), heap_(memory) {}

  ScriptCode describe(const script_object& object) {
    function_of(object.address);
    const std::uint64_t code_stamp = object.stamp ^ read_.front().stamp;
    expect_stamp(object.extra, code_stamp);
    // It holds wherever nothing else does.
    const std::uint32_t somewhere = place_of(0, only_line_of(read_.front()), 0);
    places_from_[0] = somewhere;
    const std::int64_t end = object.extra == 0 ? add_bytecode() : add_compiled(object.extra);
    places_from_.erase(places_from_.lower_bound(end), places_from_.end());
    places_from_[end] = places_from_[SCRIPT_NO_POSITION] = somewhere;
    heap_.expect_unchanged();
    expect_stamp(object.extra, code_stamp);
    for (const auto& [from, place] : places_from_) {
      if (from > SCRIPT_NO_POSITION) break;
      if (!code_.spans.empty() && code_.spans.back().place == place) continue;
      code_.spans.push_back({static_cast<std::uint32_t>(from), place});
    }
    return std::move(code_);
  }

 private:
  void expect_stamp(std::uint64_t start, std::uint64_t stamp) const {
    using Head = std::array<__u64, V8_STAMPED_WORDS>;
    const std::uint64_t header = start - build_.layout.stream_header;
    expect_in_memory(
        stamp == (start == 0 ? 0 : v8_code_stamp(heap_.memory().read<Head>(header).data())),
        "the address holds other code now");
  }

  static std::uint32_t only_line_of(const Function& function) {
    const std::uint32_t first = function.line_at(function.start);
    return first == function.line_at(std::max(function.start, function.end - 1)) ? first : 0;
  }

  std::uint32_t function_of(Tagged shared) {
    const auto known = std::find_if(read_.begin(), read_.end(),
                                    [&](const Function& each) { return each.shared == shared; });
    if (known != read_.end()) return static_cast<std::uint32_t>(known - read_.begin());
    const Function& made = read_.emplace_back(functions_.read(heap_, shared));
    code_.functions.push_back({made.name, made.script->file, made.line_at(made.start)});
    return static_cast<std::uint32_t>(read_.size() - 1);
  }

  std::uint32_t place_of(std::uint32_t function, std::uint32_t line, std::uint32_t caller) {
    std::uint32_t& number = place_numbers_[{function, line, caller}];
    if (number != 0) return number;
    code_.places.push_back({function, line, caller});
    return number = static_cast<std::uint32_t>(code_.places.size());
  }

  void add_span(std::int64_t from, std::uint32_t place) {
    places_from_[std::max<std::int64_t>(from, 0)] = place;
  }

  // V8 makes a function's table only when it optimises the function or names it in a stack trace.
  const std::vector<PositionEntry>& bytecode_positions(std::uint32_t function) {
    const auto [known, is_new] = bytecode_positions_.try_emplace(function);
    const Tagged bytecode = is_new ? functions_.bytecode_of(heap_, read_[function].shared) : 0;
    const Tagged table = bytecode != 0 ? heap_.field(bytecode, version_.bytecode_positions) : 0;
    if (heap_.type_of(table) == build_.types.bytes) {
      known->second = source_positions(heap_.bytes(table, build_.types.bytes));
    }
    return known->second;
  }

  std::uint32_t place_in_bytecode(std::uint32_t function, std::int64_t offset,
                                  std::uint32_t caller) {
    const std::vector<PositionEntry>& entries = bytecode_positions(function);
    const auto after = std::partition_point(
        entries.begin(), entries.end(), [&](const auto& each) { return each.offset <= offset; });
    const Function& running = read_[function];
    const std::uint32_t line =
        after == entries.begin() ? 0 : running.line_at(std::prev(after)->source.position);
    return place_of(function, line != 0 ? line : only_line_of(running), caller);
  }

  // These two return the position where the code ends.
  std::int64_t add_bytecode() {
    const std::int64_t first = build_.bytecode_data - V8_TAG;
    for (const PositionEntry& entry : bytecode_positions(0)) {
      add_span(first + entry.offset, place_in_bytecode(0, entry.offset, 0));
    }
    const Tagged bytecode = functions_.bytecode_of(heap_, read_.front().shared);
    return first + (bytecode != 0 ? heap_.length(bytecode) : 0);
  }

  std::int64_t add_compiled(std::uint64_t start) {
    const Tagged stream = start - build_.layout.stream_header + V8_TAG;
    const Tagged code = heap_.expect(heap_.field(stream, V8_STREAM_CODE), build_.types.code);
    expect_in_memory(heap_.field(code, kCodeStream) == stream, "the code has moved");
    const auto number = [&](std::uint64_t offset) {
      return heap_.memory().read<std::uint32_t>(code - V8_TAG + offset);
    };
    const std::uint32_t size = number(version_.code_size);
    const std::uint32_t tier =
        (number(version_.code_flags) & V8_CODE_KIND_MASK) - build_.layout.baseline_kind;
    const Tagged data = heap_.field(code, version_.code_deoptimization);
    const Tagged positions = heap_.field(code, version_.code_positions);
    if (tier == 0) {
      add_baseline(code, positions);
      return size;
    }
    // Code that can never stop has no such data, and has inlined nothing.
    if (heap_.length(heap_.expect(data, build_.types.deoptimization)) == 0) return size;
    Tagged shared = heap_.field(data, build_.layout.deoptimization_shared);
    if (build_.layout.wraps_shared != 0) shared = heap_.field(shared, V8_WRAPPED_SHARED);
    expect_in_memory(tier < V8_TIERS && shared == read_.front().shared,
                     "the code is another function's");
    if (tier == 1) {
      // Its tables follow its instructions, and their size follows that of the instructions.
      add_maglev(data, heap_.memory().bytes(start + size, number(version_.code_size + 4U)));
    } else {
      add_turbofan(data, positions);
    }
    return size;
  }

  void add_baseline(Tagged code, Tagged offsets) {
    const bool is_current = heap_.field(read_.front().shared, V8_SHARED_DATA) == code;
    if (!is_current || build_.bytecodes == 0 || bytecode_positions(0).empty()) return;
    const Tagged array = functions_.bytecode_of(heap_, read_.front().shared);
    const std::string bytecode =
        heap_.memory().bytes(array - V8_TAG + build_.bytecode_data, heap_.length(array));
    const auto sizes = std::span(build_.bytecode_sizes).first(3UL * build_.bytecodes);
    for (const BaselineEntry& entry :
         baseline_offsets(heap_.bytes(offsets, build_.types.bytes), bytecode, sizes)) {
      add_span(entry.code, place_in_bytecode(0, entry.bytecode, 0));
    }
  }

  std::uint32_t inlined_function(Tagged data, std::int32_t literal) {
    const auto [known, is_new] = literals_.try_emplace(literal);
    if (!is_new || literal == -1) return known->second;
    const Tagged literals =
        heap_.expect(heap_.field(data, build_.deoptimization_literals), build_.types.literals);
    const auto index = static_cast<std::uint32_t>(literal);
    expect_in_memory(index < heap_.length(literals), "an inlined function is not listed");
    return known->second =
               function_of(heap_.field(literals, V8_ARRAY_DATA + 8ULL * index) & ~kWeakBit);
  }

  void add_turbofan(Tagged data, Tagged positions) {
    // For each inlined call, its function and the place that makes it. A caller comes first.
    std::vector<std::pair<std::uint32_t, std::uint32_t>> calls;
    const auto place_at = [&](const SourcePosition& source) {
      expect_in_memory(source.inlining < std::ssize(calls), "an inlined call is not listed");
      const auto [function, caller] = source.inlining < 0
                                          ? std::pair{0U, 0U}
                                          : calls[static_cast<std::size_t>(source.inlining)];
      return place_of(function, read_[function].line_at(source.position), caller);
    };
    const std::uint64_t inlinings_at = build_.deoptimization_inlinings;
    const std::string inlinings =
        heap_.bytes(heap_.field(data, inlinings_at), build_.types.deoptimization_bytes);
    for (ByteReader rest(inlinings); !rest.done();) {
      ByteReader call(rest.take(kInliningBytes));
      const std::uint32_t caller = place_at(SourcePosition::unpack(call.read<std::uint64_t>()));
      calls.emplace_back(inlined_function(data, call.read<std::int32_t>()), caller);
    }
    // A call from code that V8 has discarded returns to the very start of its exit.
    const std::int64_t lazy_exits =
        heap_.integer(data, inlinings_at + kExitsStart) +
        std::int64_t{kDeoptimizationExitBytes} * heap_.integer(data, inlinings_at + kEagerExits);
    const bool has_exits = heap_.length(data) * 8ULL + V8_ARRAY_DATA > inlinings_at + kFirstEntry;
    for (const PositionEntry& entry :
         source_positions(heap_.bytes(positions, build_.types.bytes))) {
      add_span(entry.offset - (has_exits && entry.offset >= lazy_exits ? 1 : 0),
               place_at(entry.source));
    }
  }

  // Maglev keeps no table of positions. It knows the frames at each call, in case it must stop.
  void add_maglev(Tagged data, std::string_view safepoints) {
    const TranslationFormat& format = version_.translations;
    if (format.operand_counts.empty()) return;
    const std::string records =
        heap_.bytes(heap_.field(data, V8_ARRAY_DATA), build_.types.deoptimization_bytes);
    const std::uint32_t somewhere = places_from_[0];
    for (const MaglevCall& call : maglev_calls(safepoints, format)) {
      const std::uint64_t entry =
          build_.deoptimization_inlinings + kFirstEntry + kEntryBytes * call.deoptimization;
      const auto record = static_cast<std::uint32_t>(heap_.integer(data, entry + kEntryRecord));
      std::uint32_t place = 0;
      for (const TranslatedFrame& frame : translated_frames(records, record, format)) {
        const std::uint32_t function = inlined_function(data, frame.literal);
        expect_in_memory(place != 0 || function == 0, "a call is another function's");
        place = place_in_bytecode(function, frame.bytecode_offset, place);
      }
      for (const std::int64_t after : {call.returns_to, call.trampoline}) {
        add_span(after - 1, place != 0 ? place : somewhere);
        places_from_.try_emplace(after, somewhere);
      }
    }
  }

  const Build& build_;
  const Version& version_;
  Functions& functions_;
  Heap heap_;
  std::vector<Function> read_;  // as `code_.functions`; the first is the object's own
  std::map<std::int32_t, std::uint32_t> literals_;
  std::map<std::uint32_t, std::vector<PositionEntry>> bytecode_positions_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::uint32_t> place_numbers_;
  std::map<std::int64_t, std::uint32_t> places_from_;
  ScriptCode code_;
};

// A process's state is its Build, and then what LineCounts has saved.
class CodeReader {
 public:
  CodeReader(std::string_view state, const ProcessMemory& memory)
      : build_(struct_in<Build>(state.substr(0, sizeof(Build)))),
        line_counts_(state.substr(sizeof(Build))),
        memory_(memory) {}

  ScriptCode read(const script_object& object) {
    for (int attempt = 1;; ++attempt) {
      try {
        return CodeDescriber(build_, version_, functions_, memory_).describe(object);
      } catch (const BadMemory&) {
        if (attempt == kReadAttempts) throw;
      }
    }
  }

  std::string state() const { return bytes_of_struct(build_) + line_counts_.saved(); }

 private:
  static const Version& version_of(const Build& build) {
    const Version* version = find_version(build.major, build.minor);
    if (version == nullptr || 3UL * build.bytecodes > build.bytecode_sizes.size()) {
      throw Error("what is known of its runtime is damaged");
    }
    return *version;
  }

  Build build_;
  LineCounts line_counts_;
  const ProcessMemory& memory_;
  const Version& version_ = version_of(build_);
  Functions functions_{build_, version_, line_counts_};
};

}  // namespace

ScriptReader reader(std::string_view state, const ProcessMemory& memory) {
  const auto shared = std::make_shared<CodeReader>(state, memory);
  ScriptReader made([shared](const script_object& object) { return shared->read(object); });
  made.next_state = [shared] { return shared->state(); };
  return made;
}

}  // namespace kheat::user::v8
