#include "daemon/push/batch.h"

#include <algorithm>

#include "common/error.h"

namespace kheat {
namespace {

// A scan visits windows by their middle, so it must reach further to meet all that overlap a range.
TimeRange widened(const Archive& archive, TimeRange range) {
  const Nanos first = archive.resolution({range.from, range.from + 1ns}).window;
  return {range.from - (first > kSecond ? first : 0ns),
          range.to + archive.resolution(range).window};
}

}  // namespace

BatchReading read_batch(const Archive& archive, const BatchRequest& request) {
  BatchReading reading{.until = request.from};
  const std::optional<TimeRange> kept = archive.extent();
  if (!kept || kept->to <= request.from) return reading;
  if (request.from < kept->from) {
    if (request.from != WallTime{}) reading.expired = {request.from, kept->from};
    reading.until = kept->from;
  }

  StoreProfile profile(request.limits, StoreProfile::Detail::functions);
  OtlpHeader header;
  std::optional<WallTime> limit;
  std::shared_ptr<const Catalog> catalog;
  const auto visit = [&](const WindowPtr& next) {
    if (request.cancelled && request.cancelled()) throw Error("kheatd is stopping");
    if (next->end <= reading.until) return true;
    if (next->start < reading.until) {
      reading.expired = {request.from, next->end};
      reading.until = next->end;
      return true;
    }
    if (!limit) {
      limit = request.limit_for(next->start);
      reading.until = header.range.from = next->start;
    }
    if (next->start >= *limit || *limit > kept->to) return false;
    reading.until = header.range.to = next->end;
    header.frequency = next->frequency;
    if (next->host) header.host = *next->host;
    if (!next->rows.empty()) {
      if (next->catalog != catalog) profile.enter(*(catalog = next->catalog));
      profile.add(cpu_time_in(*next), next->rows);
    }
    return next->end < *limit;
  };
  // The range is short, since a quick scan of a long one would be answered from roll-ups on any
  // host. After a gap it may hold nothing.
  const Needs needs{.step = request.quick ? kMinute : kSecond};
  const TimeRange near = widened(archive, {reading.until, request.limit_for(reading.until)});
  archive.scan(near, needs, visit);
  if (!limit) archive.scan({near.from, kept->to}, needs, visit);
  if (!catalog) return reading;
  if (header.host.name.empty()) header.host = this_host();
  reading.batch = {header.range, encode_otlp(profile, header)};
  return reading;
}

}  // namespace kheat
