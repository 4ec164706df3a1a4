#include "daemon/perf_data/format/header.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "daemon/base/byte_reader.h"
#include "daemon/perf_data/format/records.h"

namespace kheat::perf {
namespace {

constexpr std::size_t kLongestHeaderText = 1024;

std::string take_text(ByteReader& in) {
  const std::string_view padded = in.take(in.read<std::uint32_t>());
  return valid_utf8(ByteReader(padded).text().substr(0, kLongestHeaderText));
}

void take_build_id(std::uint16_t misc, std::string_view body, Header& header) {
  ByteReader in(body, sizeof(std::uint32_t));
  std::string_view id = in.take(kLongestRecordedBuildId);
  const std::uint32_t size = in.read<std::uint32_t>() & 0xffU;
  if ((misc & kHasBuildIdSize) != 0) id = id.substr(0, size);
  const unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
  std::string text = build_id_text(id);
  if (text.empty() || (mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER)) return;
  Header::BuildIds& builds =
      mode == PERF_RECORD_MISC_USER ? header.user_builds : header.kernel_builds;
  builds[std::string(in.text())].insert(std::move(text));
}

void take_build_ids(ByteReader& in, Header& header) {
  while (!in.done()) {
    const auto entry = in.read<perf_event_header>();
    if (entry.size < sizeof entry) throw Malformed("its list of build-ids is corrupt");
    take_build_id(entry.misc, in.take(entry.size - sizeof entry), header);
  }
}

void take_event_names(ByteReader& in, EventTable& events) {
  const auto count = in.read<std::uint32_t>();
  const auto attr_size = in.read<std::uint32_t>();
  for (std::uint32_t number = 0; number < count && in.sound(); ++number) {
    in.skip(attr_size);
    const std::uint64_t id_count = in.read<std::uint32_t>();
    const std::string name = take_text(in);
    ByteReader ids(in.take(id_count * sizeof(std::uint64_t)));
    events.name(events.with_id(ids.read<std::uint64_t>()).value_or(number), name);
  }
}

void take_clock(ByteReader& in, Header& header) {
  constexpr std::uint64_t kLatestPlausible = std::uint64_t{1} << 62U;
  const auto version = in.read<std::uint32_t>();
  in.skip(sizeof(std::uint32_t));  // which clock
  const auto wall = in.read<std::uint64_t>();
  const auto clock = in.read<std::uint64_t>();
  if (version == 1 && wall < kLatestPlausible && clock < kLatestPlausible) {
    header.wall_minus_clock = Nanos(wall) - Nanos(clock);
  }
}

void take_id_index(ByteReader& in, Header& header) {
  struct Entry {
    std::uint64_t id, ring, cpu, tid;
  };
  for (auto left = in.read<std::uint64_t>(); left > 0; --left) {
    const auto entry = in.read<Entry>();
    if (!in.sound()) return;
    const auto cpu = static_cast<std::uint32_t>(entry.cpu);
    header.events.place_on_cpu(entry.id, cpu);
    if (cpu != kNoCpu) header.cpus.insert(cpu);
  }
}

}  // namespace

void Header::take_feature(std::uint64_t feature, std::string_view bytes) {
  ByteReader in(bytes);
  switch (feature) {
    case kBuildIdFeature:
      return take_build_ids(in, *this);
    case kEventNamesFeature:
      return take_event_names(in, events);
    case kClockFeature:
      return take_clock(in, *this);
    case kHostNameFeature:
      host.name = take_text(in);
      break;
    case kReleaseFeature:
      host.kernel = take_text(in);
      // It becomes a part of paths.
      std::ranges::replace(host.kernel, '/', '_');
      break;
    case kArchitectureFeature:
      host.architecture = take_text(in);
      break;
    case kVersionFeature:
      perf_version = take_text(in);
      break;
    case kCpuModelFeature:
      cpu_model = take_text(in);
      break;
    case kCommandFeature:
      command.resize(std::min<std::size_t>(in.read<std::uint32_t>(), kLongestHeaderText));
      for (std::string& word : command) word = take_text(in);
      break;
    default:
      is_of_counts = is_of_counts || feature == kStatFeature;
      has_data_files = has_data_files || feature == kDirectoryFeature;
  }
}

void Header::take_event_types(std::string_view bytes) {
  constexpr std::size_t kNameSize = 64;
  for (ByteReader in(bytes); !in.done();) {
    const auto config = in.read<std::uint64_t>();
    const std::string_view name = in.take(std::min(kNameSize, in.rest().size()));
    events.name_tracepoint(config, ByteReader(name).text());
  }
}

void Header::take(const Record& record) {
  constexpr std::uint64_t kUpdatesName = 2;
  ByteReader in(record.body);
  if (record.type == kAttributeRecord) {
    const auto size = ByteReader(record.body, sizeof(std::uint32_t)).read<std::uint32_t>();
    const std::string_view attr = in.take(size != 0 ? size : PERF_ATTR_SIZE_VER0);
    events.add(attr, in.rest());
  } else if (record.type == kFeatureRecord) {
    const auto feature = in.read<std::uint64_t>();
    take_feature(feature, in.rest());
  } else if (record.type == kEventUpdateRecord && in.read<std::uint64_t>() == kUpdatesName) {
    if (const auto event = events.with_id(in.read<std::uint64_t>())) events.name(*event, in.text());
  } else if (record.type == kEventTypeRecord) {
    take_event_types(record.body.substr(0, sizeof(std::uint64_t) + 64));
  } else if (record.type == kBuildIdRecord) {
    take_build_id(record.misc, record.body, *this);
  } else if (record.type == kIdIndexRecord) {
    take_id_index(in, *this);
  } else if (record.type == kThreadMapRecord) {
    in.skip(sizeof(std::uint64_t));
    watches_all_tasks = in.read<std::uint32_t>() == kNoTask;
  } else if (record.type == kAuxTraceRecord) {
    has_hardware_trace = true;
  }
}

bool is_at_least(std::string_view version, unsigned major, unsigned minor) {
  const auto parts = split(version.substr(0, version.find_first_not_of("0123456789.")), '.');
  if (parts.size() < 2) return false;
  return std::pair(parse_integer<unsigned>(parts[0]).value_or(0),
                   parse_integer<unsigned>(parts[1]).value_or(0)) >= std::pair(major, minor);
}

}  // namespace kheat::perf
