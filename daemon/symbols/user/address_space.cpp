#include "daemon/symbols/user/address_space.h"

#include <algorithm>

namespace kheat::user {
namespace {

// Enough for most short-lived programs.
constexpr std::size_t kFirstMappings = 8;

template <typename Mappings>
auto first_ending_after(Mappings& mappings, std::uint64_t address) {
  return std::partition_point(mappings.begin(), mappings.end(),
                              [&](const CodeMapping& m) { return m.end <= address; });
}

const CodeMapping* mapping_over(const std::vector<CodeMapping>& mappings, std::uint64_t address) {
  const auto found = first_ending_after(mappings, address);
  return found != mappings.end() && found->covers(address) ? &*found : nullptr;
}

CodeMapping part_of(CodeMapping mapping, std::uint64_t start, std::uint64_t end) {
  mapping.start = std::max(mapping.start, start);
  mapping.end = std::min(mapping.end, end);
  return mapping;
}

}  // namespace

std::shared_ptr<AddressSpace> AddressSpace::fork(const std::shared_ptr<AddressSpace>& parent,
                                                 std::uint32_t pid, MonoTime time) {
  auto child = std::make_shared<AddressSpace>(pid, time, parent->whole_);
  child->reported_ = parent->reported_;
  if (!parent->whole_) child->origin_ = parent->origin_ ? parent->origin_ : parent;
  return child;
}

bool AddressSpace::map(CodeMapping mapping) {
  if (mapping.end <= mapping.start) return true;
  // JIT compilers switch pages between writable and executable all the time.
  const CodeMapping* known = mapping.file ? nullptr : reported_at(mapping.start);
  if (known != nullptr && !known->file && known->end >= mapping.end) return true;

  if (!reported_ || reported_.use_count() > 1) {
    reported_ = std::make_shared<Mappings>(reported_ ? *reported_ : Mappings{});
    reported_->reserve(kFirstMappings);
  }
  Mappings& all = *reported_;
  const auto first = first_ending_after(all, mapping.start);
  auto last = first;
  for (; last != all.end() && last->start < mapping.end; ++last) {
    replaced_.push_back(part_of(*last, mapping.start, mapping.end));
    replaced_.back().until = mapping.since;
  }
  changed_ = mapping.since;
  if (first == last) {
    all.insert(first, std::move(mapping));
  } else {
    Mappings pieces;
    if (first->start < mapping.start) pieces.push_back(part_of(*first, 0, mapping.start));
    pieces.push_back(mapping);
    if ((last - 1)->end > mapping.end) pieces.push_back(part_of(*(last - 1), mapping.end, ~0ULL));
    all.insert(all.erase(first, last), pieces.begin(), pieces.end());
  }
  return all.size() <= kMostMappings && replaced_.size() <= kMostMappings;
}

void AddressSpace::set_listing(std::vector<CodeMapping> mappings, MonoTime time) {
  listing_ = std::move(mappings);
  listed_ = time;
}

void AddressSpace::forget_before(MonoTime time) {
  if (replaced_.empty()) return;
  std::erase_if(replaced_, [&](const CodeMapping& m) { return m.until <= time; });
  replaced_.shrink_to_fit();
}

bool AddressSpace::is_unbroken(const CodeMapping& mapping) const {
  return reported_ ? &mapping == reported_at(mapping.start) : !origin_;
}

std::size_t AddressSpace::bytes() const {
  const std::size_t reported = reported_ ? reported_->capacity() / reported_.use_count() : 0;
  return (reported + replaced_.capacity() + listing_.capacity()) * sizeof(CodeMapping);
}

const CodeMapping* AddressSpace::reported_at(std::uint64_t address) const {
  return reported_ ? mapping_over(*reported_, address) : nullptr;
}

// What was there before anything that the kernel reported. The listing shows that only if it was
// read before the first report for the address, and before the next exec.
const CodeMapping* AddressSpace::listed_at(std::uint64_t address) const {
  const CodeMapping* listed = mapping_over(listing_, address);
  if (listed == nullptr || listed_ >= until_) return nullptr;
  const CodeMapping* reported = reported_at(address);
  if (reported == nullptr) return listed;
  const auto hides = [&](const CodeMapping& m) { return m.covers(address) && m.since <= listed_; };
  if (hides(*reported) || std::any_of(replaced_.begin(), replaced_.end(), hides)) return nullptr;
  return listed;
}

const CodeMapping* AddressSpace::at(std::uint64_t address, MonoTime time) const {
  if (const CodeMapping* reported = reported_at(address)) {
    if (reported->since <= time) return reported;
    for (const CodeMapping& old : replaced_) {
      if (old.covers(address) && old.since <= time && time < old.until) return &old;
    }
  }
  if (const CodeMapping* listed = listed_at(address)) return listed;
  // The ancestor may have forgotten a replacement by now, so any report at all rules it out.
  if (!origin_ || origin_->reported_at(address) != nullptr) return nullptr;
  return origin_->listed_at(address);
}

const CodeMapping* AddressSpace::during(std::uint64_t address, MonoTime first, MonoTime last,
                                        bool one_owner) const {
  const CodeMapping* mapping = at(address, first);
  if (mapping == nullptr || first >= changed_ || mapping == reported_at(address)) {
    return mapping;
  }
  const CodeMapping* at_last = at(address, last);
  if (at_last == nullptr || !at_last->has_same_owner(*mapping)) return nullptr;
  if (one_owner || at_last == mapping) return mapping;
  const bool interrupted = std::any_of(replaced_.begin(), replaced_.end(), [&](const auto& m) {
    return m.covers(address) && m.since > first && m.since <= last && !m.has_same_owner(*mapping);
  });
  return interrupted ? nullptr : mapping;
}

}  // namespace kheat::user
