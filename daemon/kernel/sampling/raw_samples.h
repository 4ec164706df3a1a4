#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bpf/unwind/user_stack.h"
#include "common/time.h"
#include "daemon/model/window.h"

struct sample_thread;

// Samples as the kernel gives them: addresses that are yet to be named.
namespace kheat {

// One program image in one process: a reused pid or an exec makes another.
struct ProcessKey {
  std::uint32_t pid = 0;
  std::uint32_t exec_id = 0;  // the task's self_exec_id
  MonoTime started{};         // the leader's start_time; 0 where the source does not give it

  auto operator<=>(const ProcessKey&) const = default;
};

// When the first and the last sample of a row were taken.
struct SampleSpan {
  MonoTime first{};
  MonoTime last{};
};

using TaskName = std::array<char, 16>;

template <std::size_t kSize>
std::string_view text_of(const std::array<char, kSize>& padded) {
  return {padded.data(), ::strnlen(padded.data(), kSize)};
}

TaskName to_task_name(std::string_view text);

struct RawThread {
  ProcessKey process;
  std::uint32_t tid = 0;
  std::uint64_t cgroup = 0;  // an id for CgroupHierarchies
  TaskName name{};
  TaskName process_name{};
  // Of a kernel thread: what was cut from its name, and the work queue that it was serving.
  std::array<char, 48> rest_of_name{};
  std::array<char, 32> queue{};

  // As ps shows it, such as "kworker/u4:2+flush-254:0".
  std::string whole_name() const;
  bool has_longer_name() const { return rest_of_name[0] != 0 || queue[0] != 0; }

  bool operator==(const RawThread&) const = default;
};

RawThread to_raw_thread(const sample_thread& thread);

// Both lists start at the leaf, and point into memory that the owner of the stack holds.
struct RawStack {
  ProcessKey process;
  SampleSpan span;
  std::span<const std::uint64_t> kernel;
  std::span<const std::uint64_t> user;
  std::uint16_t user_end =
      0;  // why the user walk ended: enum user_stack_end in bpf/unwind/user_stack.h
  // Checksums of the mappings behind the user frames: see MAPPING_CHECKSUM_COUNT in that file.
  std::uint16_t inode_checksum = 0;
  std::uint32_t mapping_checksum = 0;
  // Where the kernel's unwinder may have skipped the leaf's caller: see bpf/sampler/leaf.h.
  std::array<std::uint64_t, 3> leaf_words{};
  std::uint8_t leaf_flags = 0;
  bool in_unnamed_thunk = false;  // set once the code map has shown that no other code was there
  // Nothing has ruled out that a context switch had put the next task's memory in place.
  bool may_be_in_switch = false;

  // Whether a user frame may be a word of bpf/runtimes/scripts.h. The kernel's walk gives any word.
  bool may_have_script_frames() const { return user_end != USER_STACK_FRAME_POINTERS; }
};

struct RawRow {
  RawThread thread;
  RawStack stack;
  std::uint16_t cpu = 0;
  // As far as the task's flags and preempt_count tell. Where preempt_count cannot be read, only the
  // stack shows an interrupt.
  Context context = Context::user;
  bool idle_task = false;  // the samples are idle time, unless the stack shows an interrupt
  bool names_are_borrowed = false;  // see thread_renames.h
  std::uint16_t system_call = 0;    // see bpf/common/thread.h
  std::uint64_t client = 0;         // the cgroup that a kernel thread worked for, if that is known
  std::uint64_t samples = 0;
  std::uint64_t period = 0;  // summed over the samples: nanoseconds or cycles
};

struct RawCpu {
  CpuTally tally;
  // What its event counted while it was busy, and for how long that was.
  std::uint64_t busy_period = 0;
  Nanos busy_time{};
  // What the event can have counted in a busy nanosecond, and what to assume without evidence.
  double slowest = 1;
  double fastest = 1;
  double usual = 1;
  std::uint64_t starved = 0;  // those of tally.unseen that are missing for want of a counter
};

// Everything that was sampled between two flips of the tables. Moving it keeps its spans valid.
struct RawWindow {
  MonoTime start{};
  MonoTime end{};
  std::vector<RawRow> rows;
  std::vector<RawCpu> cpus;
  RateRange rates;
  std::vector<std::vector<std::uint64_t>> addresses;  // what the rows' stacks point into

  // Adds the stretch that follows this one.
  void extend(RawWindow next);
};

}  // namespace kheat
