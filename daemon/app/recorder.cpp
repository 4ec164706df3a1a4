#include "daemon/app/recorder.h"

#include <unistd.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/query/origin.h"

namespace kheat {
namespace {

// A piece ends at either of these, so that other requests get their turn.
constexpr std::size_t kBytesPerPiece = 512U << 10U;
constexpr int kWindowsPerPiece = 256;
// What a client that is killed, or a daemon that dies, leaves out of the file at most. Names are
// most of a short block, so only the first is short.
constexpr Nanos kFirstBlockAfter = 2 * kSecond;
constexpr Nanos kLongestUnsent = 30 * kSecond;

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
      window_(request.window_ns() != 0 ? request.window_ns() : kSecond),
      filter_(request.filter()) {}

Inventory Recorder::inventory() const { return {window_, origin_of(*archive_), loaded_images_()}; }

void Recorder::extend(TimeRange range) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  if (!writer_) {
    Needs needs;
    filter_.require({*archive_, range}, needs);
    // Machine code can hold kernel addresses, which only root may learn.
    const bool with_code = call_->peer().is_root() || call_->peer().uid == geteuid();
    writer_.emplace(inventory(), [this, with_code](BlobId id) {
      return with_code ? archive_->blob(id) : std::nullopt;
    });
    left_.from = events_from_ = block_from_ = range.from;
  }
  left_.to = range.to;
  if (!waiting_) pump();
}

void Recorder::close(const std::string& notice) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(closed_, true) || !writer_) return;
  progress_.set_notice(notice);
  if (!waiting_) pump();
}

void Recorder::cut_short() {
  const std::lock_guard lock(mutex_);
  if (closed_) left_.to = left_.from;
}

void Recorder::pump() {
  if (done_ || call_->cancelled()) return;
  const auto again = [self = shared_from_this()] {
    const std::lock_guard lock(self->mutex_);
    self->waiting_ = false;
    self->pump();
  };
  if (call_->backed_up()) {
    waiting_ = true;
    call_->when_drained(again);
    return;
  }
  const bool caught_up = copy_piece();
  done_ = caught_up && closed_;
  const Nanos due = writer_->covered() == 0 ? kFirstBlockAfter : kLongestUnsent;
  if (done_ || (caught_up && left_.from - block_from_ >= due)) {
    writer_->end_block();
    block_from_ = left_.from;
  }
  if (done_) writer_->add(inventory());
  send();
  if (caught_up) return;
  waiting_ = true;
  router_.post(call_, again);
}

// True once nothing is left.
bool Recorder::copy_piece() {
  if (left_.from >= left_.to) return true;
  int windows = 0;
  bool whole = true;
  WallTime reached = left_.from;
  archive_->scan(left_, {.threads = true, .cpus = true, .pids = true}, [&](const WindowPtr& seen) {
    const WindowPtr window = filtered(seen);
    writer_->add(window, archive_->resolution({window->start, window->end}));
    if (progress_.from_unix_ns() == 0) progress_.set_from_unix_ns(window->start);
    progress_.set_to_unix_ns(reached = window->end);
    progress_.set_covered_seconds(progress_.covered_seconds() + to_seconds(window->covered));
    for (const CpuTally& cpu : window->cpus) {
      progress_.set_samples(progress_.samples() + cpu.received);
    }
    return whole = ++windows < kWindowsPerPiece && writer_->ready() < kBytesPerPiece;
  });
  if (whole) reached = std::max(reached, left_.to);

  // A gap that reaches into this piece from an earlier one is in the file already.
  std::vector<Event> events = archive_->events({left_.from, reached});
  if (left_.from != events_from_) {
    std::erase_if(events, [&](const Event& event) { return event.time < left_.from; });
  }
  writer_->add(events);
  left_.from = reached;
  return whole;
}

WindowPtr Recorder::filtered(const WindowPtr& window) {
  if (filter_.matches_all()) return window;
  Window kept = *window;
  filter_.enter(*kept.catalog);
  std::erase_if(kept.rows, [&](const Row& row) { return !filter_.matches(row); });
  for (TimedTable& table : kept.traces) {
    std::erase_if(table.rows, [&](const TimedRow& row) {
      return !filter_.matches_thread(row.key.thread) || !filter_.matches_module(row.key.charged);
    });
  }
  recount(kept);
  return std::make_shared<const Window>(std::move(kept));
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
