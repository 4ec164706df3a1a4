#include "daemon/perf_data/format/record_order.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <limits>
#include <memory>
#include <queue>

namespace kheat::perf {
namespace {

constexpr std::size_t kStretchBytes = 256U << 10U;
constexpr std::int64_t kAfterAllTimes = std::numeric_limits<std::int64_t>::max();
// perf gives its off-CPU samples times beyond this, to put them last.
constexpr std::uint64_t kLatestRecordTime = std::uint64_t{1} << 62U;

// The records of all a file's sections, each with a time. It reads on in whichever section is
// furthest behind.
class TimedRecords {
 public:
  explicit TimedRecords(const PerfFile& file) : events_(file.header().events) {
    for (const DataSection& section : file.sections()) {
      waiting_.emplace(0, streams_.size());
      streams_.emplace_back(section);
    }
    turn_to_next();
  }

  bool next(Record& record) {
    if (!waiting_.empty() && waiting_.top() < current_) {
      waiting_.push(current_);
      turn_to_next();
    }
    while (!streams_[current_.second].next(record)) {
      if (waiting_.empty()) return false;
      turn_to_next();
    }
    if (record.type < kFirstToolRecord) record.time = time_of(record);
    current_.first = std::max(current_.first, record.time);
    return true;
  }

 private:
  using Progress = std::pair<std::int64_t, std::size_t>;  // a stream's latest time, and its number

  void turn_to_next() {
    current_ = waiting_.top();
    waiting_.pop();
  }

  // A record without a time takes the latest so far. Samples without any are spaced by their rate.
  std::int64_t time_of(const Record& record) {
    const std::optional<std::uint64_t> own = events_.time_of(record);
    const bool is_sample = record.type == PERF_RECORD_SAMPLE;
    if (own == 0 && !is_sample) return 0;
    if (own && *own != 0 && *own < kLatestRecordTime) {
      latest_ = std::max(latest_, static_cast<std::int64_t>(*own));
      return static_cast<std::int64_t>(*own);
    }
    if (is_sample) latest_ += own || events_.all().empty() ? 1 : usual_spacing();
    return latest_;
  }

  std::int64_t usual_spacing() const {
    const perf_event_attr& attr = events_.all().front().attr;
    const std::uint64_t second = kSecond.count();
    if (attr.freq != 0) {
      return static_cast<std::int64_t>(second /
                                       std::clamp<std::uint64_t>(attr.sample_freq, 1, second));
    }
    const bool counts_time =
        attr.type == PERF_TYPE_SOFTWARE && attr.config <= PERF_COUNT_SW_TASK_CLOCK;
    return counts_time
               ? static_cast<std::int64_t>(std::clamp<std::uint64_t>(attr.sample_period, 1, second))
               : kMillisecond.count();
  }

  const EventTable& events_;
  std::deque<RecordStream> streams_;
  std::priority_queue<Progress, std::vector<Progress>, std::greater<>> waiting_;
  Progress current_;
  std::int64_t latest_ = 0;
};

// At the end of a file perf repeats its counts of losses, without a time. In order, they would hold
// the whole file back.
bool is_replayed(const Record& record) {
  return record.type < kFirstToolRecord &&
         (record.time != 0 || record.type != PERF_RECORD_LOST_SAMPLES);
}

// Tells where stretches end, in the same way in both readings.
class StretchMeter {
 public:
  bool starts_stretch(const Record& record) {
    const bool starts = bytes_ >= kStretchBytes;
    if (starts) bytes_ = 0;
    bytes_ += record.body.size() + sizeof(Record);
    return starts;
  }

 private:
  std::size_t bytes_ = kStretchBytes;
};

// Copies of records that wait for their turn. Each stretch is sorted by itself, which costs little
// since it is mostly one ring's, and a heap merges the stretches.
class HeldRecords {
 public:
  void add(Record record) {
    if (!open_) open_stretch();
    char* const copy = open_->bytes.data() + open_->used;
    std::memcpy(copy, record.body.data(), record.body.size());
    open_->used += record.body.size();
    record.body = {copy, record.body.size()};
    open_->records.push_back(record);
  }

  // Ends the stretch, and visits the records up to this time.
  void release(std::int64_t time, const RecordOrder::Visit& visit) {
    if (open_) close_stretch();
    while (!heap_.empty() && heap_.front()->turn().first <= time) {
      std::ranges::pop_heap(heap_, comes_later);
      Stretch& first = *heap_.back();
      const Turn end = std::min(Turn{time, SIZE_MAX},
                                heap_.size() > 1 ? heap_.front()->turn() : Turn{time, SIZE_MAX});
      do {
        visit(first.records[first.visited++]);
      } while (!first.done() && first.turn() < end);
      if (first.done()) {
        spare_.push_back(std::move(heap_.back()));
        heap_.pop_back();
      } else {
        std::ranges::push_heap(heap_, comes_later);
      }
    }
  }

 private:
  using Turn = std::pair<std::int64_t, std::size_t>;

  struct Stretch {
    std::vector<char> bytes = std::vector<char>(kStretchBytes + UINT16_MAX);
    std::size_t used = 0;
    std::vector<Record> records;
    std::size_t visited = 0;
    std::size_t number = 0;

    bool done() const { return visited == records.size(); }
    Turn turn() const { return {records[visited].time, number}; }
  };
  using StretchPtr = std::unique_ptr<Stretch>;

  static bool comes_later(const StretchPtr& a, const StretchPtr& b) {
    return a->turn() > b->turn();
  }

  void open_stretch() {
    if (heap_.size() * kStretchBytes > RecordOrder::kMostHeldBytes) {
      throw Malformed("more than the limit of 2 GiB of its records are out of order");
    }
    if (spare_.empty()) spare_.push_back(std::make_unique<Stretch>());
    open_ = std::move(spare_.back());
    spare_.pop_back();
    open_->records.clear();
    open_->used = open_->visited = 0;
    open_->number = stretches_++;
  }

  void close_stretch() {
    if (!std::ranges::is_sorted(open_->records, {}, &Record::time)) {
      std::ranges::stable_sort(open_->records, {}, &Record::time);
    }
    heap_.push_back(std::move(open_));
    std::ranges::push_heap(heap_, comes_later);
  }

  StretchPtr open_;
  std::vector<StretchPtr> heap_, spare_;
  std::size_t stretches_ = 0;
};

}  // namespace

void RecordOrder::survey(const Visit& visit) {
  TimedRecords records(file_);
  StretchMeter meter;
  try {
    for (Record record; records.next(record); ++records_) {
      if (record.type >= kFirstToolRecord) file_.header().take(record);
      if (!is_replayed(record)) continue;
      visit(record);
      if (meter.starts_stretch(record)) earliest_.push_back(record.time);
      earliest_.back() = std::min(earliest_.back(), record.time);
    }
  } catch (const Malformed& damage) {
    file_.complain(damage.cause());
  }
  for (std::size_t i = earliest_.size(); i > 1; --i) {
    earliest_[i - 2] = std::min(earliest_[i - 2], earliest_[i - 1]);
  }
}

void RecordOrder::replay(const Visit& visit) {
  TimedRecords records(file_);
  StretchMeter meter;
  HeldRecords held;
  std::size_t stretch = 0;
  Record record;
  for (std::uint64_t left = records_; left > 0 && records.next(record); --left) {
    if (!is_replayed(record)) continue;
    if (meter.starts_stretch(record)) {
      held.release(stretch < earliest_.size() ? earliest_[stretch++] : kAfterAllTimes, visit);
    }
    held.add(record);
  }
  held.release(kAfterAllTimes, visit);
}

}  // namespace kheat::perf
