#pragma once

#include <cstddef>

#include "daemon/query/engine/query_input.h"
#include "daemon/query/estimate/strata.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// One query's view of history, in which a scan of any range takes a fraction of a second. Views
// need no code for it. One thread.
//
// It first reads the range's summaries, to learn how much is there, and then chooses a Reading. An
// estimate divides the range into strata, and gives one window for each: the stratum's most typical
// one, stretched over its time. That window's rows are scaled so that each of the WorkGroups has
// its exact total. A group that the window lacks gets a row whose function and process are [other].
// So modules, built-ins, subsystems, system calls and contexts stay exact, and only the shares of
// stacks and processes within them are estimates.
class QuickArchive final : public Archive {
 public:
  enum class Reading : std::uint8_t {
    whole,     // as the archive itself would: there is little, or the filter needs its detail
    rollups,   // every window, but rolled up where history has that
    estimate,  // a window for each stratum
  };

  struct Budget {
    std::uint64_t samples = 400'000;  // up to this many are read whole
    std::size_t windows = 64;         // roll-ups, or strata
    bool estimates = true;            // if not, any number of roll-ups is read
  };

  // `input` must outlive it.
  QuickArchive(const QueryInput& input, const v1::Filter& filter, const Budget& budget);

  // What a view is to run over.
  QueryInput input() const;

  Reading reading() const { return reading_; }
  // For an estimate: how many windows it reads, and how many the range has.
  std::size_t windows_read() const { return strata_.size(); }
  std::size_t windows() const { return windows_; }

  std::optional<TimeRange> extent() const override { return stored_.archive.extent(); }
  Resolution resolution(TimeRange range) const override;
  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override;
  std::vector<Event> events(TimeRange range) const override {
    return stored_.archive.events(range);
  }
  std::optional<std::string> blob(BlobId id) const override { return stored_.archive.blob(id); }
  std::optional<Bound> cut_short_by(TimeRange range) const override {
    return stored_.archive.cut_short_by(range);
  }

 private:
  WindowPtr estimate(const Stratum& stratum, const Needs& needs) const;

  const QueryInput& stored_;
  Reading reading_ = Reading::whole;
  Nanos step_{};  // of the roll-ups
  mutable Strata strata_;
  std::size_t windows_ = 0;
};

}  // namespace kheat
