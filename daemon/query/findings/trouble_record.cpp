#include "daemon/query/findings/trouble_record.h"

#include <algorithm>
#include <array>
#include <vector>

#include "daemon/query/engine/scan.h"

namespace kheat {
namespace {

// How far each scan reaches back from the earliest episode.
constexpr std::array kLookbacks{5 * kMinute, 45 * kMinute, kDay};
constexpr Nanos kEnoughOfUsual = 2 * kMinute;

class EpisodeSink : public RowSink {
 public:
  explicit EpisodeSink(std::vector<TroubleRecord>& records) : records_(records) {}

  void add(const WindowRows& window, std::span<const Row> rows) override {
    meter_.read(window);
    const WallTime middle = window.start + (window.end - window.start) / 2;
    for (TroubleRecord& record : records_) {
      if (middle < record.episode.range.from || middle >= record.episode.range.to) continue;
      record.covered += window.covered;
      add_facts(record.facts, *window.facts);
      for (const Row& row : rows) {
        record.all.add(*window.catalog, row);
        if (!meter_.involves(record.trouble, row)) continue;
        record.involved.add(*window.catalog, row);
        record.stacks.add(*window.catalog, row);
      }
    }
  }

  void leave(const Catalog& catalog) override {
    for (TroubleRecord& record : records_) {
      record.all.leave(catalog);
      record.involved.leave(catalog);
      record.stacks.leave(catalog);
    }
  }

 private:
  std::vector<TroubleRecord>& records_;
  TroubleMeter meter_;
};

// Keeps a few numbers of each window that lies before an episode, and then reads them newest first.
class PastSink : public RowSink {
 public:
  explicit PastSink(std::vector<TroubleRecord>& records)
      : records_(records), windows_(records.size()) {}

  void add(const WindowRows& window, std::span<const Row> rows) override {
    meter_.read(window);
    const std::map<Trouble, std::int64_t> costs = meter_.costs(rows);
    std::vector<LabelId> names;
    std::vector<bool> seen(rows.empty() ? 0 : window.catalog->labels.size());
    for (const Row& row : rows) {
      const LabelId name = window.catalog->threads[row.thread].process_name;
      if (!seen[name]) names.push_back(name);
      seen[name] = true;
    }
    for (std::size_t i = 0; i < records_.size(); ++i) {
      TroubleRecord& record = records_[i];
      if (window.start + (window.end - window.start) / 2 >= record.episode.range.from) continue;
      windows_[i].push_back({{window.start, window.end},
                             window.covered,
                             costs.contains(record.trouble),
                             meter_.time_like(record.trouble, rows)});
      record.history_from = std::min(record.history_from.value_or(window.start), window.start);
      for (const LabelId name : names) {
        const auto process = record.first_sampled.find(window.catalog->labels[name]);
        if (process != record.first_sampled.end()) {
          process->second = std::min(process->second, window.start);
        }
      }
    }
  }

  void finish() {
    for (std::size_t i = 0; i < records_.size(); ++i) {
      TroubleRecord& record = records_[i];
      std::ranges::reverse(windows_[i]);
      for (const Past& past : windows_[i]) {
        const bool is_near = record.began - past.range.to <= kLongestPause;
        if (is_near && past.troubled) {
          record.began = past.range.from;
          record.usual_covered = {};
          record.usual_time = 0;
        } else if (record.began - past.range.from > kLongestPause) {
          // The last moments before it began may hold its beginning.
          record.usual_covered += past.covered;
          record.usual_time += past.time_alike;
        }
      }
    }
  }

 private:
  struct Past {
    TimeRange range;
    Nanos covered{};
    bool troubled = false;
    std::int64_t time_alike = 0;
  };

  std::vector<TroubleRecord>& records_;
  std::vector<std::vector<Past>> windows_;  // as records_
  TroubleMeter meter_;
};

// Whether history still has what the filter selects by.
bool can_filter(const v1::Filter& filter, const Resolution& kept) {
  return (kept.cpus || filter.cpus().empty()) && (kept.pids || filter.pids().empty()) &&
         (kept.threads || filter.tids().empty());
}

}  // namespace

void study_episodes(const QueryInput& input, const v1::Filter& filter,
                    std::vector<TroubleRecord>& records) {
  TimeRange range = records.front().episode.range;
  for (const TroubleRecord& record : records) {
    range = {std::min(range.from, record.episode.range.from),
             std::max(range.to, record.episode.range.to)};
  }
  EpisodeSink sink(records);
  scan_rows_if_any(narrowed(input, range), filter, {.pids = input.archive.resolution(range).pids},
                   sink);
}

void study_past(const QueryInput& input, const v1::Filter& filter,
                std::vector<TroubleRecord>& records) {
  WallTime earliest = input.range.to;
  WallTime unread_until = input.range.from;
  for (TroubleRecord& record : records) {
    earliest = std::min(earliest, record.began);
    unread_until = std::max(unread_until, record.began);
    Shares causes;
    record.involved.doers.list_processes(kSecond, causes);
    for (const v1::Share& cause : causes) record.first_sampled[cause.name()] = record.began;
  }
  const WallTime oldest = input.archive.extent().value_or(input.range).from;
  for (const Nanos lookback : kLookbacks) {
    // A range that starts on a roll-up's edge needs no finer windows there.
    const WallTime from = earliest - lookback;
    const TimeRange range{
        std::max(oldest, from - from.time_since_epoch() % std::min(lookback, 10 * kMinute)),
        unread_until};
    if (range.from >= range.to || !can_filter(filter, input.archive.resolution(range))) return;
    PastSink sink(records);
    scan_rows_if_any(narrowed(input, range), filter, {.functions = false, .rough = true}, sink);
    sink.finish();
    unread_until = range.from;
    if (std::ranges::all_of(records, [](const TroubleRecord& record) {
          return record.usual_covered >= kEnoughOfUsual;
        })) {
      return;
    }
  }
}

}  // namespace kheat
