#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/perf_data/format/events.h"

// The fields of the kernel's records. Views point into the record. Each function throws Malformed
// for one that is shorter than its fields.
namespace kheat::perf {

// A counter's running total, which a sample of its group has read.
struct CounterValue {
  std::uint64_t id = 0;
  std::uint64_t total = 0;
};

struct Sample {
  std::size_t event = 0;
  std::uint16_t mode = 0;
  std::int64_t time = 0;
  std::uint64_t ip = 0;
  std::uint32_t pid = kNoTask;
  std::uint32_t tid = kNoTask;
  std::uint32_t cpu = kNoCpu;
  std::uint64_t period = 1;
  std::uint64_t cgroup = 0;
  std::string_view counters;  // for read_counters()
  std::string_view chain;     // words: addresses, and markers between the kernel's and the user's
  std::string_view calls;     // entries of the processor's own call stack (LBR), leaf first
  std::uint64_t registers_abi = PERF_SAMPLE_REGS_ABI_NONE;
  std::string_view registers;  // a word for each bit of the event's sample_regs_user
  std::string_view stack;      // a copy of the user stack, from the stack pointer up
  bool stack_is_cut = false;   // the stack goes on beyond the copy
};

inline constexpr std::size_t kBranchEntrySize = 3 * sizeof(std::uint64_t);

// Nothing if the sample is of no event that the file lists.
std::optional<Sample> read_sample(const Record& record, const EventTable& events);
void read_counters(const Sample& sample, const EventTable& events, std::vector<CounterValue>& into);

struct Mapping {
  std::uint32_t pid = 0;
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::uint64_t file_offset = 0;
  // A record has these or a build-id. The oldest kind has neither.
  std::uint32_t device_major = 0;
  std::uint32_t device_minor = 0;
  std::uint64_t inode = 0;
  std::uint64_t generation = 0;
  std::string build_id;  // hex
  std::string_view path;
  bool is_code = true;
};

// Of a PERF_RECORD_MMAP or PERF_RECORD_MMAP2.
Mapping read_mapping(const Record& record);

// Hex. Empty for one that is all zeros, which is how perf writes that it found none.
std::string build_id_text(std::string_view bytes);

}  // namespace kheat::perf
