#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/rules/incidents.h"
#include "daemon/alerts/rules/rule_tracker.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

inline bool is_open(const v1::Alert& alert) { return alert.state() != "resolved"; }
AlertSubject subject_of(const v1::Alert& alert);
// A cost in the alert's unit: "25%" or "500/s".
std::string cost_text(const v1::Alert& alert, double cost, int decimals);
// A rule that keeps its name and changes its measure is another rule.
bool was_raised_by(const v1::Alert& alert, const AlertRule& rule);

// The open alerts, and the newest of those that are over. No I/O. One thread at a time.
class AlertLog {
 public:
  static constexpr std::size_t kMostResolved = 300;

  struct Entry {
    v1::Alert alert;
    std::string evidence;  // serialized
    std::string latest_evidence;
    std::uint64_t revision = 0;  // the log's revision when the alert last changed state

    v1::Alert with_evidence() const;
    // The alert as it was raised: with its evidence, and open even if it has since been resolved.
    v1::Alert as_raised() const;
  };

  AlertLog() = default;
  explicit AlertLog(const v1::AlertFile& file);
  v1::AlertFile to_file() const;

  // The id of the alert that changed its state or has newer evidence, if one did. `evidence` is for
  // a subject that fired or lasted.
  std::optional<std::uint64_t> apply(const AlertRule& rule, const Transition& transition,
                                     const v1::Evidence* evidence = nullptr);

  // The firing alerts of these rules, oldest first. They point into `rules`.
  std::vector<FiringAlert> firing(const std::vector<AlertRule>& rules) const;
  // Makes one incident of the incidents of each pair.
  void join(const AlertPairs& pairs);

  // Resolves the open alerts of every other rule, and returns them.
  std::vector<v1::Alert> close_all_but(const std::vector<AlertRule>& rules, WallTime now);

  // Null if there is none, or it is forgotten.
  const Entry* find(std::uint64_t id) const;
  // Oldest first.
  const std::vector<Entry>& entries() const { return entries_; }
  std::uint64_t revision() const { return revision_; }
  std::uint64_t last_id() const { return last_id_; }
  std::uint64_t forgotten() const { return forgotten_; }
  // Alerts that ended up to this moment may have been forgotten. Nothing if none has been.
  std::optional<WallTime> forgotten_until() const;
  // How often each rule has fired since the log was loaded.
  const std::map<std::string, std::uint64_t>& fired() const { return fired_; }

 private:
  Entry* open_entry(const std::string& rule, const AlertSubject& subject);
  void resolve(Entry& entry, WallTime now);
  void relate(std::uint64_t incident);
  std::vector<Entry>::const_iterator first_to_end() const;
  void forget_oldest();

  std::vector<Entry> entries_;
  std::uint64_t last_id_ = 0;
  std::uint64_t revision_ = 0;
  std::uint64_t forgotten_ = 0;
  std::map<std::string, std::uint64_t> fired_;
};

}  // namespace kheat
