#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "common/time.h"

namespace kheat::user {

struct MappedFile;

inline constexpr MonoTime kForever = MonoTime::max();

// Executable memory of a process.
struct CodeMapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t bias = 0;            // an address less its offset in the file
  std::shared_ptr<MappedFile> file;  // null if there is none, as for JIT code
  MonoTime since{};                  // when it was mapped, or listed
  MonoTime until = kForever;

  bool covers(std::uint64_t address) const { return start <= address && address < end; }
  bool has_same_owner(const CodeMapping& other) const {
    return file == other.file && (!file || bias == other.bias);
  }
};

// The code of one program image in one process, over time. It knows what the kernel reported, and
// for what was mapped before that, a listing that is read only on need. Pointers to mappings last
// until the next change.
class AddressSpace {
 public:
  // map() takes time in proportion to the mappings, so a process with more is listed from /proc.
  static constexpr std::size_t kMostMappings = 8192;

  // `whole`: every mapping will be reported, as after an exec.
  AddressSpace(std::uint32_t pid, MonoTime since, bool whole)
      : pid_(pid), since_(since), whole_(whole) {}

  // The address space of a forked child. It shares the parent's mappings until either changes them.
  static std::shared_ptr<AddressSpace> fork(const std::shared_ptr<AddressSpace>& parent,
                                            std::uint32_t pid, MonoTime time);

  // Call it in order of time. False if there are too many: the space then no longer follows the
  // process.
  bool map(CodeMapping mapping);
  void end(MonoTime time) { until_ = std::min(until_, time); }
  // What /proc showed at this time, in order of address.
  void set_listing(std::vector<CodeMapping> mappings, MonoTime time);
  // No address will be looked up before this time.
  void forget_before(MonoTime time);

  // The mapping that held the address at that time; null if it is not known. O(log n).
  const CodeMapping* at(std::uint64_t address, MonoTime time) const;
  // As at(), over a span of time. Null also if the address had another owner in between, unless the
  // samples are known to have `one_owner`: then only the two ends must agree.
  const CodeMapping* during(std::uint64_t address, MonoTime first, MonoTime last,
                            bool one_owner) const;

  // Visits the mappings that are known, and perhaps some that have since been replaced.
  template <typename Visit>
  void for_each_mapping(const Visit& visit) const {
    if (reported_) std::ranges::for_each(*reported_, visit);
    std::ranges::for_each(listing_, visit);
  }

  // Whether during(), having given this mapping, would give it for every address that it covers.
  bool is_unbroken(const CodeMapping& mapping) const;

  // The memory that its mappings take, with its share of those that forks have in common.
  std::size_t bytes() const;

  std::uint32_t pid() const { return pid_; }
  MonoTime since() const { return since_; }
  MonoTime until() const { return until_; }
  bool whole() const { return whole_; }
  bool listed() const { return listed_ != MonoTime{}; }
  // The ancestor whose listing also holds for this process; null if there is none.
  const std::shared_ptr<AddressSpace>& origin() const { return origin_; }

 private:
  using Mappings = std::vector<CodeMapping>;

  const CodeMapping* listed_at(std::uint64_t address) const;
  const CodeMapping* reported_at(std::uint64_t address) const;

  std::uint32_t pid_;
  MonoTime since_;
  MonoTime until_ = kForever;
  bool whole_;
  MonoTime changed_{};
  MonoTime listed_{};
  std::shared_ptr<Mappings> reported_;  // sorted and disjoint; null if there are none
  Mappings replaced_;
  Mappings listing_;
  std::shared_ptr<AddressSpace> origin_;
};

}  // namespace kheat::user
