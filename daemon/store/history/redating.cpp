#include "daemon/store/history/redating.h"

#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"

namespace kheat {
namespace {

// If the clock agreed with the stamps for this long, it must disagree for as long before they are
// redated. A machine may boot with an old time, and get the right one from the network a little
// later.
constexpr Nanos kClockProvenAfter = kHour;

void redate_events(std::vector<Event>& events, const Redating& redating) {
  std::vector<Event> kept;
  for (Event& event : events) {
    const TimeRange span = redating(TimeRange{event.time, event.time + event.duration});
    event.time = span.from;
    if (event.kind == EventKind::gap && event.duration > 0ns) {
      event.duration = span.to - span.from;
      if (event.duration == 0ns) continue;
    }
    kept.push_back(std::move(event));
  }
  events = std::move(kept);
}

// Empty if nothing is left of the block.
std::string redate_bytes(std::string_view block, const Redating& redating) {
  BlockHeader header = verify_block(block);
  if (header.kind == BlockKind::events) {
    std::vector<Event> events = decode_events(open_block(block));
    redate_events(events, redating);
    return events.empty() ? "" : encode_events(header.key, events);
  }
  if (holds_windows(header.kind) && header.span.from < redating.hole.to) {
    std::vector<Window> windows = decode_windows(open_block(block));
    if (windows.empty()) throw DamagedBlock("it has no window");
    for (Window& window : windows) window = redated(std::move(window), redating);
    return encode_windows(header.kind, *windows.front().catalog, windows).block;
  }
  // Windows are dated from their block's start. So the payload stays as it is, with whatever a
  // later release has put in it.
  header.span = redating(header.span);
  if (holds_windows(header.kind)) header.key = ns_of(header.span.from);
  return reseal_block(header, block);
}

}  // namespace

std::optional<Redating> plan_redating(std::span<const TimeRange> holes, const ClockLead& clock) {
  const auto length = [](TimeRange hole) { return hole.to - hole.from; };
  const auto longest = std::max_element(
      holes.begin(), holes.end(), [&](TimeRange a, TimeRange b) { return length(a) < length(b); });
  if (longest == holes.end()) return std::nullopt;
  const Nanos by = std::min(length(*longest), clock.lead);
  // A hole that explains little of the lead is ordinary downtime, and the clock is wrong now. A
  // third allows for a clock that got ahead in several leaps, which are undone one by one.
  if (by < kShortestRedating || by < clock.lead / 3) return std::nullopt;
  Nanos upheld = clock.end - longest->to - clock.lasted;
  for (const TimeRange later : holes) upheld -= later.from > longest->from ? length(later) : 0ns;
  if (upheld >= kClockProvenAfter && clock.lasted < kClockProvenAfter) return std::nullopt;
  return Redating{*longest, by};
}

Window redated(Window window, const Redating& redating) {
  window.start = redating(window.start);
  window.end = redating(window.end);
  redate_events(window.events, redating);
  return window;
}

PackedBlockPtr redated(const PackedBlock& block, const Redating& redating) {
  PackedBlock moved{.data = redate_bytes(block.data, redating), .blobs = block.blobs};
  if (moved.data.empty()) return nullptr;
  try {
    if (!block.summary.empty()) moved.summary = redate_bytes(block.summary, redating);
  } catch (const DamagedBlock&) {
    // The summary is dropped, and scans read the block itself.
  }
  return std::make_shared<const PackedBlock>(std::move(moved));
}

}  // namespace kheat
