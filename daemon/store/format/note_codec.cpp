#include "daemon/store/format/note_codec.h"

#include <algorithm>
#include <array>

#include "daemon/store/format/limits.h"

namespace kheat {
namespace {

using Details = std::map<std::string, std::string>;

void write_details(ColumnWriter& out, const Details& details) {
  out.number(details.size());
  for (const auto& [name, value] : details) {
    out.text(name);
    out.text(value);
  }
}

Details read_details(ColumnReader& in, std::size_t& room) {
  const std::size_t count = in.count(in, room);
  room -= count;
  Details details;
  for (std::size_t i = 0; i < count; ++i) {
    std::string name = in.text();
    details[std::move(name)] = in.text();
  }
  return details;
}

WallTime storable_time(WallTime time) {
  return std::clamp<WallTime>(time, 0, limits::kLatestTime - 1);
}

WallTime checked_time(std::uint64_t time, WallTime latest = limits::kLatestTime) {
  if (time > static_cast<std::uint64_t>(latest)) throw DamagedBlock("its times are impossible");
  return static_cast<WallTime>(time);
}

ImageKind read_image_kind(ColumnReader& in) {
  return static_cast<ImageKind>(in.below(static_cast<std::size_t>(ImageKind::user) + 1));
}

}  // namespace

TimeRange span_of(const Event& event) {
  return {event.time,
          event.time + std::max<Nanos>(event.kind == EventKind::gap ? event.duration : 0, 1)};
}

std::string encode_events(std::uint64_t serial, std::span<const Event> events) {
  std::array<ColumnWriter, 2> columns;
  auto& [times, fields] = columns;
  BlockHeader header{.kind = BlockKind::events,
                     .key = serial,
                     .span = {limits::kLatestTime, 0},
                     .entries = static_cast<std::uint32_t>(events.size())};
  fields.number(events.size());
  WallTime last = 0;
  for (const Event& event : events) {
    const WallTime time = storable_time(event.time);
    header.span = {std::min(header.span.from, time),
                   std::max({header.span.to, time + 1, storable_time(span_of(event).to)})};
    times.near(time, last);
    times.number(std::clamp<Nanos>(event.duration, 0, limits::kLatestTime - time));
    last = time;
    fields.number(static_cast<std::uint64_t>(event.kind));
    fields.number(static_cast<std::uint64_t>(event.image_kind));
    fields.text(event.name);
    write_details(fields, event.details);
  }
  return seal_block(header, columns);
}

std::vector<Event> decode_events(const OpenBlock& block) {
  std::vector<ColumnReader> columns = split_columns(block.payload, 2);
  ColumnReader& times = columns[0];
  ColumnReader& fields = columns[1];
  std::vector<Event> events(fields.count(times, limits::kEvents));
  std::size_t room = limits::kDetails;
  WallTime last = 0;
  for (Event& event : events) {
    last = event.time = checked_time(times.near(last));
    event.duration = checked_time(times.number(), limits::kLatestTime - last);
    event.kind =
        static_cast<EventKind>(fields.below(static_cast<std::size_t>(EventKind::notice) + 1));
    event.image_kind = read_image_kind(fields);
    event.name = fields.text();
    event.details = read_details(fields, room);
  }
  return events;
}

std::string encode_blob(const Blob& blob, WallTime mentioned) {
  std::array<ColumnWriter, 1> columns;
  columns[0].bytes(blob.content);
  return seal_block({.kind = BlockKind::blob, .key = blob.id, .span = {mentioned, mentioned}},
                    columns);
}

std::string decode_blob(const OpenBlock& block) {
  return std::string(split_columns(block.payload, 1)[0].bytes());
}

std::string encode_inventory(const Inventory& inventory) {
  std::array<ColumnWriter, 1> columns;
  ColumnWriter& out = columns[0];
  out.number(inventory.window);
  write_details(out, inventory.origin);
  const std::size_t count = std::min(inventory.loaded.size(), limits::kEvents);
  out.number(count);
  for (const LoadedImage& image : std::span(inventory.loaded).first(count)) {
    out.number(static_cast<std::uint64_t>(image.kind));
    out.text(image.name);
    out.number(storable_time(image.since));
    write_details(out, image.details);
  }
  return seal_block({.kind = BlockKind::inventory}, columns);
}

Inventory decode_inventory(const OpenBlock& block) {
  ColumnReader in = split_columns(block.payload, 1)[0];
  std::size_t room = limits::kDetails;
  Inventory inventory;
  inventory.window = std::max(checked_time(in.number(), kDay), kMillisecond);
  inventory.origin = read_details(in, room);
  inventory.loaded.resize(in.count(in, limits::kEvents));
  for (LoadedImage& image : inventory.loaded) {
    image.kind = read_image_kind(in);
    image.name = in.text();
    image.since = checked_time(in.number());
    image.details = read_details(in, room);
  }
  return inventory;
}

}  // namespace kheat
