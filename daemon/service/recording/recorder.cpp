#include "daemon/service/recording/recorder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "common/text.h"
#include "daemon/model/bounds.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/origin.h"
#include "daemon/store/recording/host_identity.h"

namespace kheat {
namespace {

// A piece ends at either of these, so that other requests get their turn.
constexpr std::size_t kBytesPerPiece = 512U << 10U;
constexpr int kWindowsPerPiece = 256;
// The most that is missing from the file if the client is killed or the daemon dies. The first
// window is sent at once. A short block is mostly names, so only the second block is also short.
constexpr Nanos kSecondBlockAfter = 5 * kSecond;
constexpr Nanos kLongestUnsent = 30 * kSecond;

// A block is in memory until it ends. So beyond this many recorders, each piece ends its block.
constexpr int kMostWithLongBlocks = 4;
std::atomic<int> open_recorders = 0;

Nanos longest_unsent(Nanos saved) {
  if (saved == 0ns) return 0ns;
  return saved < kSecondBlockAfter ? kSecondBlockAfter : kLongestUnsent;
}

// Leaves the tallies as a sampler that saw only these rows would have made them.
void recount(Window& window) {
  std::map<std::uint16_t, std::uint64_t> stored;
  for (const Row& row : window.rows) stored[row.cpu] += row.weight.samples;
  for (CpuTally& tally : window.cpus) {
    tally.idle = 0;
    tally.received = tally.all_lost() + stored[tally.cpu] + std::exchange(stored[kAnyCpu], 0);
  }
  window.scoped = true;
}

}  // namespace

Recorder::Recorder(Router& router, CallPtr call, std::shared_ptr<const Archive> archive,
                   const v1::RecordRequest& request, LoadedImages loaded_images)
    : call_(std::move(call)),
      router_(router),
      archive_(std::move(archive)),
      loaded_images_(std::move(loaded_images)),
      window_(request.window_ns() != 0 ? Nanos(request.window_ns()) : kSecond),
      filter_(request.filter()) {
  ++open_recorders;
}

Recorder::~Recorder() { --open_recorders; }

Inventory Recorder::inventory() const {
  std::map<std::string, std::string> origin = archive_->origin();
  if (origin.empty()) {
    origin = origin_of(*archive_);
    origin.merge(identity_of_this_host());
  }
  return {window_, std::move(origin), loaded_images_()};
}

void Recorder::open_writer() {
  if (writer_) return;
  // Machine code can hold kernel addresses, which only root may learn.
  const bool with_code = call_->peer().is_root() || call_->peer().uid == geteuid();
  writer_.emplace(inventory(), [this, with_code](BlobId id) {
    return with_code ? archive_->blob(id) : std::nullopt;
  });
}

void Recorder::begin() {
  const std::lock_guard lock(mutex_);
  if (closed_ || writer_) return;
  open_writer();
  send();
}

void Recorder::extend(TimeRange range) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  if (!has_range_) {
    Needs needs;
    filter_.require({*archive_, range}, needs);
    open_writer();
    has_range_ = true;
    left_.from = events_from_ = block_from_ = range.from;
    if (const auto bound = archive_->cut_short_by(range)) progress_.set_notice(describe(*bound));
  } else if (range.from < range.to && range.to < left_.to) {
    follow_redating(range);
  }
  left_.to = range.to;
  pump_soon();
}

// The archive has moved its newest windows back. Some may be in the file already, whose times can
// only rise.
void Recorder::follow_redating(TimeRange range) {
  const Nanos by = left_.to - range.from;
  left_.from -= by;
  block_from_ -= by;
  const Nanos lead = std::max(lead_, wall_from_ns(progress_.to_unix_ns()) - left_.from);
  if (std::exchange(lead_, lead) == lead) return;
  progress_.set_notice(
      fmt::format("The clock was ahead and has come back. Times in the rest of the recording stay "
                  "{} ahead.",
                  format_duration(lead_)));
}

void Recorder::close(const std::string& notice) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closed_, true) || !has_range_) return;
  if (!notice.empty()) progress_.set_notice(notice);
  pump_soon();
}

void Recorder::cut_short() {
  const std::lock_guard lock(mutex_);
  if (closed_) left_.to = left_.from;
}

// By way of the prompt lane, so that the client's Finish or Cancel gets its turn between pieces.
void Recorder::pump_soon() {
  if (done_ || std::exchange(waiting_, true)) return;
  auto next = [self = shared_from_this()] {
    self->router_.proceed(self->call_, Lane::recording, [self] { self->pump(); });
  };
  call_->backed_up() ? call_->when_drained(std::move(next)) : router_.post(call_, std::move(next));
}

void Recorder::pump() {
  const std::lock_guard lock(mutex_);
  waiting_ = false;
  const bool caught_up = copy_piece();
  done_ = caught_up && closed_;
  const Nanos due = longest_unsent(writer_->covered());
  if (done_ || open_recorders > kMostWithLongBlocks ||
      (caught_up && left_.from - block_from_ >= due)) {
    writer_->end_block();
    block_from_ = left_.from;
  }
  if (done_) writer_->add(inventory());
  send();
  if (!caught_up) pump_soon();
}

// True once nothing is left.
bool Recorder::copy_piece() {
  if (left_.from >= left_.to) return true;
  int windows = 0;
  bool whole = true;
  WallTime reached = left_.from;
  archive_->scan(left_, {.threads = true, .cpus = true, .pids = true}, [&](const WindowPtr& seen) {
    const WindowPtr window = shifted(filtered(seen));
    writer_->add(window, archive_->resolution({seen->start, seen->end}));
    if (progress_.from_unix_ns() == 0) progress_.set_from_unix_ns(ns_of(window->start));
    progress_.set_to_unix_ns(ns_of(window->end));
    reached = seen->end;
    progress_.set_covered_seconds(progress_.covered_seconds() + to_seconds(window->covered));
    for (const CpuTally& cpu : window->cpus) {
      progress_.set_samples(progress_.samples() + cpu.received);
    }
    // A perf.data file may have events and no CPU time.
    for (const MeasureTable& table : window->tables) {
      if (window->cpus.empty()) progress_.set_samples(progress_.samples() + table.occurrences());
    }
    return whole = ++windows < kWindowsPerPiece && writer_->ready() < kBytesPerPiece;
  });
  if (whole) reached = std::max(reached, left_.to);

  // A gap that reaches into this piece from an earlier one is in the file already.
  std::vector<Event> events = archive_->events({left_.from, reached});
  if (left_.from != events_from_) {
    std::erase_if(events, [&](const Event& event) { return event.time < left_.from; });
  }
  for (Event& event : events) event.time += lead_;
  writer_->add(events);
  left_.from = reached;
  return whole;
}

WindowPtr Recorder::filtered(const WindowPtr& window) {
  if (filter_.matches_all()) return window;
  Window kept = *window;
  filter_.enter(*kept.catalog);
  std::erase_if(kept.rows, [&](const Row& row) { return !filter_.matches(row); });
  for (MeasureTable& table : kept.tables) {
    std::erase_if(table.rows, [&](const TableRow& row) {
      return !filter_.matches_key(row.key, table.measure);
    });
  }
  // What the filter leaves out stays out, the names of its cgroups too.
  std::erase_if(kept.facts, [&](const auto& entry) {
    return entry.first.kind == FactKind::throttled &&
           std::ranges::none_of(kept.rows, [&](const Row& row) {
             return cgroup_matches(entry.first.subject,
                                   kept.catalog->labels[kept.catalog->threads[row.thread].cgroup]);
           });
  });
  recount(kept);
  return std::make_shared<const Window>(std::move(kept));
}

WindowPtr Recorder::shifted(const WindowPtr& window) const {
  if (lead_ == 0ns) return window;
  Window later = *window;
  later.start += lead_;
  later.end += lead_;
  return std::make_shared<const Window>(std::move(later));
}

void Recorder::send() {
  progress_.set_saved_seconds(to_seconds(writer_->covered()));
  progress_.set_data(writer_->take());
  progress_.set_ending(writer_->ending());
  call_->send(progress_);
  progress_.clear_data();
  progress_.clear_notice();
}

}  // namespace kheat
