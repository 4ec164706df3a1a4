#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/query/engine/pair_index.h"
#include "daemon/query/findings/finding_meter.h"

namespace kheat {

// The findings that only `kheat why` makes. In their texts, {subject} is the trouble's subject.
extern const FindingRule kHotModule, kKernelTime, kMemoryPressure;
// Contention as the lock tracepoints show it, with the id of the rule that goes by samples.
extern const FindingRule kTracedContention;

// One thing that may be wrong: a finding, and what it is about.
struct Trouble {
  const FindingRule* rule = nullptr;
  // The module of kHotModule, the processes' name of kKernelTime, or the cgroup of kCpuThrottled.
  std::string subject;
  ImageKind kind = ImageKind::unknown;  // of a module

  // Its cost is time that tasks did not get, so it has no samples of its own.
  bool is_withheld() const {
    return rule == &kCpuThrottled || rule == &kSteal || rule == &kMemoryPressure ||
           rule == &kTracedContention;
  }
  bool operator==(const Trouble&) const = default;
  bool operator<(const Trouble& other) const {
    return std::tie(rule->id, rule->signs, subject, kind) <
           std::tie(other.rule->id, other.rule->signs, other.subject, other.kind);
  }
};

// The subject of kKernelTime for interrupt work, which no process asked for.
inline constexpr std::string_view kInterruptWork = "[interrupts]";

// Finds every trouble in one window: what the FindingMeter finds, then heavy kernel work that it
// leaves unexplained, and time that was withheld. O(rows). One thread.
//
// A busy server spends much of its time in the kernel, and rightly so. Moving data through files,
// block devices and sockets is therefore ordinary work, and no trouble however heavy it is.
class TroubleMeter {
 public:
  // Forgets the window before. It is judged whole, whatever a filter selects of it, and must
  // outlive the calls below.
  void read(const WindowRows& window);

  // The nanoseconds of each trouble that these rows of the window have a part in.
  std::map<Trouble, std::int64_t> costs(std::span<const Row> rows) const;
  // Whether a row is part of the trouble's cost; or for withheld time, whether its task lost some.
  bool involves(const Trouble& trouble, const Row& row) const;
  // The nanoseconds of the same kind of work in these rows, whether or not it is too much.
  std::int64_t time_like(const Trouble& trouble, std::span<const Row> rows) const;

 private:
  // The rows of one process name, or kNone for interrupt work, that are charged to one module, or
  // kNone for any.
  using Part = std::pair<LabelId, ImageId>;

  LabelId doer_of(const Row& row) const;
  ImageId module_of(const Row& row) const;
  bool is_ordinary(const Row& row) const;
  const Trouble* heavy_work_of(const Row& row) const;
  void find_heavy_work();
  std::int64_t withheld(const Trouble& trouble) const;

  WindowRows window_;
  FindingMeter findings_;
  std::vector<double> busy_;          // by doer
  std::vector<bool> calls_for_data_;  // by work
  double all_busy_ = 0;
  std::vector<Trouble> heavy_;
  PairIndex heavy_numbers_;                     // by Part: its place in heavy_, from 1
  std::map<LabelId, std::int64_t> lock_waits_;  // by process name
};

}  // namespace kheat
