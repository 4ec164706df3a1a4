#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/alerts/rules/rule.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/findings/trouble_meter.h"

namespace kheat {

// By CPU for a rule on single CPUs; else one entry, at kAnyCpu.
using CostByCpu = std::map<std::uint16_t, Weight>;
using RuleCosts = std::map<AlertSubject, CostByCpu>;

// The rows of the rule's measure. As in the views, parked threads count only where modules are
// named.
RowSource row_source_for(const AlertRule& rule);

// What a scan must read for the rules' costs to be right.
Needs needs_of(std::span<const AlertRule> rules);

// Whether it watches throttling or steal, which need few samples or none.
bool watches_withheld_time(const AlertRule& rule);

// Whether it is from before the kernel's functions had owners.
bool lacks_owners(const Window& window);

// Says which of a rule's subjects each row counts for. Each of the rule's keys gives a row some
// subjects, or none. A row counts if every key gives it some, and then for those of the first key.
//
// Patterns are tried once for each entry of a catalog that a row uses. After that a row costs O(1),
// or O(depth) under a rule on functions. One thread.
class CostReader {
 public:
  explicit CostReader(AlertRule rule) : rule_(std::move(rule)) {}

  const AlertRule& rule() const { return rule_; }

  // Adds up a window.
  RuleCosts read(const WindowRows& window);

  // For counts_for(), which takes the rows of this window. Its catalog must stay alive.
  void enter(const WindowRows& window);
  bool counts_for(const Row& row, const AlertSubject& subject);

 private:
  // Indexes into subjects_.
  using Ids = std::vector<std::uint32_t>;

  void find_withheld(const WindowRows& window);
  Weight cost_of(const Row& row, const AlertSubject& subject) const;
  const Ids& subjects_of(const Row& row);
  void collect(SubjectKey key, const Row& row);
  void collect(SubjectKey key, std::size_t entry);
  std::vector<AlertSubject> watched_in(SubjectKey key, std::size_t entry) const;

  AlertRule rule_;
  FindingMeter findings_;
  // Time that tasks did not get is shared out among their samples.
  struct Withheld {
    Trouble trouble;
    double per_nanosecond_run = 0;
  };
  bool watches_withheld_ = watches_withheld_time(rule_);
  TroubleMeter troubles_;
  std::vector<Withheld> withheld_;
  const Catalog* catalog_ = nullptr;
  std::weak_ptr<const Catalog> known_catalog_;
  std::vector<AlertSubject> subjects_;
  std::map<AlertSubject, std::uint32_t> ids_;
  // By key, and then by entry: the id of a finding, function, image, subsystem or thread.
  std::array<std::vector<std::optional<Ids>>, kSubjectKeys.size()> known_;
  Ids collected_;
};

}  // namespace kheat
