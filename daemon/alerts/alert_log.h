#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/rules/rule_tracker.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

inline bool is_open(const v1::Alert& alert) { return alert.state() != "resolved"; }
ModuleName module_of(const v1::Alert& alert);
// A rule that keeps its name and changes its measure is another rule.
bool was_raised_by(const v1::Alert& alert, const AlertRule& rule);

// The open alerts, and the newest of those that are over. No I/O. One thread at a time.
class AlertLog {
 public:
  static constexpr std::size_t kMostResolved = 300;

  struct Entry {
    v1::Alert alert;
    std::string evidence;        // serialized
    std::uint64_t revision = 0;  // the log's revision when the alert last changed state

    v1::Alert with_evidence() const;
    // The alert as it was raised: with its evidence, and open even if it has since been resolved.
    v1::Alert as_raised() const;
  };

  AlertLog() = default;
  explicit AlertLog(const v1::AlertFile& file);
  v1::AlertFile to_file() const;

  // The alert, with its evidence, if its state changed.
  std::optional<v1::Alert> apply(const AlertRule& rule, const Transition& transition,
                                 std::string evidence = {});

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
  Entry* open_entry(const std::string& rule, const ModuleName& module);
  v1::Alert resolve(Entry& entry, WallTime now);
  std::vector<Entry>::const_iterator first_to_end() const;
  void forget_oldest();

  std::vector<Entry> entries_;
  std::uint64_t last_id_ = 0;
  std::uint64_t revision_ = 0;
  std::uint64_t forgotten_ = 0;
  std::map<std::string, std::uint64_t> fired_;
};

}  // namespace kheat
