#include "daemon/store/format/metadata_codec.h"

#include <algorithm>
#include <array>

#include "daemon/store/format/catalog_codec.h"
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
  return std::clamp(time, WallTime{}, limits::kLatestTime - 1ns);
}

Nanos checked_length(std::uint64_t length, Nanos longest) {
  if (length > static_cast<std::uint64_t>(longest.count())) {
    throw DamagedBlock("its times are impossible");
  }
  return Nanos(length);
}

WallTime checked_time(std::uint64_t time) {
  return WallTime(checked_length(time, limits::kLatestTime.time_since_epoch()));
}

}  // namespace

TimeRange span_of(const Event& event) {
  return {event.time,
          event.time + std::max(event.kind == EventKind::gap ? event.duration : 0ns, 1ns)};
}

std::string encode_events(std::uint64_t serial, std::span<const Event> events) {
  std::array<ColumnWriter, 2> columns;
  auto& [times, fields] = columns;
  BlockHeader header{.kind = BlockKind::events,
                     .key = serial,
                     .span = {limits::kLatestTime, WallTime{}},
                     .entries = static_cast<std::uint32_t>(events.size())};
  fields.number(events.size());
  WallTime last{};
  for (const Event& event : events) {
    const WallTime time = storable_time(event.time);
    header.span = {std::min(header.span.from, time),
                   std::max({header.span.to, time + 1ns, storable_time(span_of(event).to)})};
    times.near(ns_of(time), ns_of(last));
    times.number(std::clamp(event.duration, 0ns, limits::kLatestTime - time).count());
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
  WallTime last{};
  for (Event& event : events) {
    last = event.time = checked_time(times.near(ns_of(last)));
    event.duration = checked_length(times.number(), limits::kLatestTime - last);
    event.kind = fields.open_enum<EventKind>();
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
  out.number(inventory.window.count());
  write_details(out, inventory.origin);
  const std::size_t count = std::min(inventory.loaded.size(), limits::kEvents);
  out.number(count);
  for (const LoadedImage& image : std::span(inventory.loaded).first(count)) {
    out.number(static_cast<std::uint64_t>(image.kind));
    out.text(image.name);
    out.number(ns_of(storable_time(image.since)));
    write_details(out, image.details);
  }
  return seal_block({.kind = BlockKind::inventory}, columns);
}

Inventory decode_inventory(const OpenBlock& block) {
  ColumnReader in = split_columns(block.payload, 1)[0];
  std::size_t room = limits::kDetails;
  Inventory inventory;
  inventory.window = std::max(checked_length(in.number(), kDay), kMillisecond);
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
