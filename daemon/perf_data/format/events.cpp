#include "daemon/perf_data/format/events.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "daemon/base/byte_reader.h"

namespace kheat::perf {
namespace {

// In a sample these come first, a word each. Other records end with some of them.
constexpr std::uint64_t kBeforeTime = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
constexpr std::uint64_t kBeforeId = kBeforeTime | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
constexpr std::uint64_t kTrailerAfterId = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
constexpr std::uint64_t kTrailerAfterTime =
    PERF_SAMPLE_ID | kTrailerAfterId | PERF_SAMPLE_IDENTIFIER;

std::size_t bytes_of_fields(const RecordedEvent& event, std::uint64_t fields) {
  return std::popcount(event.attr.sample_type & fields) * sizeof(std::uint64_t);
}

// The word that has these fields before it in a sample, or after it in another record.
std::uint64_t word_beside(const Record& record, const RecordedEvent& event, std::uint64_t before,
                          std::uint64_t after) {
  const std::size_t at =
      record.type == PERF_RECORD_SAMPLE
          ? bytes_of_fields(event, before)
          : record.body.size() - bytes_of_fields(event, after) - sizeof(std::uint64_t);
  return ByteReader(record.body, at).read<std::uint64_t>();
}

}  // namespace

void EventTable::add(std::string_view attr, std::string_view ids) {
  if (attr.size() < PERF_ATTR_SIZE_VER0) throw Malformed("an event's description is too short");
  if (events_.size() == kMostEvents) {
    throw Malformed(fmt::format("it has more than the limit of {} events", kMostEvents));
  }
  const auto number = static_cast<std::uint32_t>(events_.size());
  perf_event_attr& known = events_.emplace_back().attr;
  std::memcpy(&known, attr.data(), std::min(attr.size(), sizeof known));
  for (ByteReader in(ids); in.rest().size() >= sizeof(std::uint64_t);) {
    by_id_[in.read<std::uint64_t>()].event = number;
  }
}

void EventTable::name(std::size_t event, std::string_view name) {
  constexpr std::size_t kLongestEventName = 256;
  if (event < events_.size()) events_[event].name = name.substr(0, kLongestEventName);
}

void EventTable::name_tracepoint(std::uint64_t config, std::string_view name) {
  for (RecordedEvent& event : events_) {
    if (event.attr.type == PERF_TYPE_TRACEPOINT && event.attr.config == config &&
        event.name.empty()) {
      event.name = name;
    }
  }
}

void EventTable::place_on_cpu(std::uint64_t id, std::uint32_t cpu) {
  if (const auto found = by_id_.find(id); found != by_id_.end()) found->second.cpu = cpu;
}

std::optional<std::size_t> EventTable::with_id(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? std::optional<std::size_t>(found->second.event) : std::nullopt;
}

std::uint32_t EventTable::cpu_of(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second.cpu : kNoCpu;
}

// perf sees to it that all events have their ids in one place.
std::optional<std::size_t> EventTable::event_of(const Record& record) const {
  if (events_.empty()) return std::nullopt;
  const RecordedEvent& first = events_.front();
  const bool has_id = first.samples(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID) &&
                      (record.type == PERF_RECORD_SAMPLE || first.attr.sample_id_all != 0);
  if (events_.size() == 1 || !has_id) return 0;
  const std::uint64_t id = first.samples(PERF_SAMPLE_IDENTIFIER)
                               ? word_beside(record, first, 0, 0)
                               : word_beside(record, first, kBeforeId, kTrailerAfterId);
  // What perf makes up has the first event's layout, filled with zeros.
  return id == 0 ? 0 : with_id(id);
}

std::optional<std::uint64_t> EventTable::time_of(const Record& record) const {
  const std::optional<std::size_t> number = event_of(record);
  if (!number) return std::nullopt;
  const RecordedEvent& event = events_[*number];
  if (!event.samples(PERF_SAMPLE_TIME) ||
      (record.type != PERF_RECORD_SAMPLE && event.attr.sample_id_all == 0)) {
    return std::nullopt;
  }
  return word_beside(record, event, kBeforeTime, kTrailerAfterTime);
}

std::uint32_t EventTable::thread_of(const Record& record) const {
  const std::optional<std::size_t> number = event_of(record);
  if (!number) return 0;
  const RecordedEvent& event = events_[*number];
  if (!event.samples(PERF_SAMPLE_TID) || event.attr.sample_id_all == 0) return 0;
  return word_beside(record, event, 0, PERF_SAMPLE_TIME | kTrailerAfterTime) >> 32U;
}

}  // namespace kheat::perf
