#include "daemon/service/ranges/recorded_ranges.h"

#include <algorithm>

#include "daemon/service/ranges/ranges.h"

namespace kheat {
namespace {

struct Playback {
  CallPtr call;
  RangeAnswer answer;
  const Archive& archive;
  v1::Range range;
  TimeRange rest;
};

// A stretch starts with a window, so time without windows gives no answers.
std::optional<TimeRange> next_stretch_of(const Archive& host, const Playback& playback) {
  std::optional<TimeRange> stretch;
  const Needs edges_only{.processes = false, .functions = false, .step = kSecond};
  host.scan(playback.rest, edges_only, [&](const WindowPtr& window) {
    if (stretch && stretch_is_over(playback.range, stretch->from, window->start)) return false;
    stretch = {stretch ? stretch->from : window->start, window->end};
    return !stretch_is_over(playback.range, stretch->from, stretch->to);
  });
  return stretch;
}

// Of several hosts, the one whose next window comes first sets the pace.
std::optional<TimeRange> next_stretch(const Playback& playback) {
  const std::vector<HostArchive> hosts = playback.archive.hosts();
  if (hosts.empty()) return next_stretch_of(playback.archive, playback);
  std::optional<TimeRange> first;
  for (const HostArchive& host : hosts) {
    const std::optional<TimeRange> own = next_stretch_of(*host.archive, playback);
    if (own && (!first || own->from < first->from)) first = own;
  }
  // Their windows need not line up, and none may fall into two stretches.
  if (first) first->from = std::max(first->from, playback.rest.from);
  return first;
}

void play_on(const std::shared_ptr<Playback>& playback) {
  const std::optional<TimeRange> stretch = next_stretch(*playback);
  if (!stretch || stretch->to <= playback->rest.from) return;
  playback->rest.from = stretch->to;
  playback->answer(*stretch, *playback->call);
  playback->call->when_drained([playback] { play_on(playback); });
}

}  // namespace

void answer_recorded(const Archive& archive, const v1::Range& range, const CallPtr& call,
                     RangeAnswer answer) {
  check_range(range);
  const TimeRange whole = resolve_recorded(range, archive.extent().value_or(TimeRange{}));
  if (!range.follow()) return answer(whole, *call);
  play_on(std::make_shared<Playback>(Playback{call, std::move(answer), archive, range, whole}));
}

}  // namespace kheat
