#include "daemon/kernel/perf/side_band_records.h"

#include <array>

#include "common/text.h"
#include "daemon/base/byte_reader.h"

namespace kheat {
namespace {

struct RecordTrailer {
  std::uint32_t pid;
  std::uint32_t tid;
  MonoTime time;
};
static_assert(sizeof(RecordTrailer) == 16);

ProcessEvent parse_mapping(ByteReader fields, MonoTime time) {
  ProcessEvent event{time, fields.read<std::uint32_t>(), fields.read<std::uint32_t>()};
  Mapped mapped{.start = fields.read<std::uint64_t>(),
                .size = fields.read<std::uint64_t>(),
                .file_offset = fields.read<std::uint64_t>(),
                .device_major = fields.read<std::uint32_t>(),
                .device_minor = fields.read<std::uint32_t>(),
                .inode = fields.read<std::uint64_t>(),
                .inode_generation = fields.read<std::uint64_t>()};
  fields.skip(2 * sizeof(std::uint32_t));  // protection and flags
  mapped.path = fields.text();
  event.what = std::move(mapped);
  return event;
}

ProcessEvent parse_exec(ByteReader fields, MonoTime time) {
  return {time, fields.read<std::uint32_t>(), fields.read<std::uint32_t>(),
          Execed{std::string(fields.text())}};
}

Renamed parse_rename(ByteReader fields, MonoTime time) {
  fields.skip(sizeof(std::uint32_t));  // the process
  return {time, fields.read<std::uint32_t>(), to_task_name(fields.text())};
}

ProcessEvent parse_task(ByteReader fields, MonoTime time, bool forked) {
  const auto [pid, parent_pid, tid] = fields.read<std::array<std::uint32_t, 3>>();
  if (forked) return {time, pid, tid, Forked{parent_pid}};
  return {time, pid, tid, Exited{}};
}

GeneratedCodeEvent parse_symbol(ByteReader fields, const RecordTrailer& by) {
  GeneratedCodeEvent event{.time = by.time,
                           .pid = by.pid,
                           .tid = by.tid,
                           .address = fields.read<std::uint64_t>(),
                           .size = fields.read<std::uint32_t>()};
  fields.skip(sizeof(std::uint16_t));  // BPF or out-of-line, which the name tells too
  if ((fields.read<std::uint16_t>() & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0) {
    event.kind = GeneratedCodeEvent::Kind::symbol_removed;
  }
  event.name = fields.text();
  return event;
}

std::optional<SideBandRecord> parse_program(ByteReader fields, const RecordTrailer& by) {
  if (fields.read<std::uint16_t>() != PERF_BPF_EVENT_PROG_LOAD) return std::nullopt;
  fields.skip(sizeof(std::uint16_t));
  const auto id = fields.read<std::uint32_t>();
  const auto tag = fields.read<std::array<char, 8>>();
  return GeneratedCodeEvent{.kind = GeneratedCodeEvent::Kind::program_loaded,
                            .time = by.time,
                            .pid = by.pid,
                            .tid = by.tid,
                            .name = to_hex({tag.data(), tag.size()}),
                            .program_id = id};
}

}  // namespace

std::optional<SideBandRecord> parse_side_band(const perf_event_header& header,
                                              std::string_view body) {
  if (body.size() < sizeof(RecordTrailer)) return std::nullopt;
  const std::size_t size = body.size() - sizeof(RecordTrailer);
  const ByteReader fields(body.substr(0, size));
  const auto trailer = ByteReader(body.substr(size)).read<RecordTrailer>();
  switch (header.type) {
    case PERF_RECORD_MMAP2:
      return parse_mapping(fields, trailer.time);
    case PERF_RECORD_COMM:
      if ((header.misc & PERF_RECORD_MISC_COMM_EXEC) == 0) {
        return parse_rename(fields, trailer.time);
      }
      return parse_exec(fields, trailer.time);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      return parse_task(fields, trailer.time, header.type == PERF_RECORD_FORK);
    case PERF_RECORD_KSYMBOL:
      return parse_symbol(fields, trailer);
    case PERF_RECORD_BPF_EVENT:
      return parse_program(fields, trailer);
    default:
      return std::nullopt;
  }
}

}  // namespace kheat
