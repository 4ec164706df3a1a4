#pragma once

#include <cstdint>

#include "bpf/runtimes/hotspot.h"
#include "daemon/helper/parse/runtimes/hotspot/vm_tables.h"

namespace kheat::user {

// Where one JVM keeps things. The offsets that only the helper needs count from the CodeBlob.
struct HotSpotState {
  hotspot_layout layout{};
  std::uint16_t version = 0;
  std::uint16_t body_words = 0, body_flags = 0;
  std::uint16_t blob_code = 0, blob_oop_maps = 0;
  std::uint16_t nmethod_points = 0, nmethod_scopes = 0;
  // Up to Java 21 an nmethod's tables lie inside it.
  std::uint16_t nmethod_metadata = 0, nmethod_points_end = 0;
  // Later they are in two allocations of their own.
  std::uint16_t immutable_data = 0, immutable_bytes = 0;
  std::uint16_t mutable_data = 0, mutable_bytes = 0, relocation_bytes = 0;
  std::uint16_t point_bytes = 0, point_pc = 0, point_scope = 0;
};

// Fills in where the interpreter's and the call stub's parts are, from their machine code. Throws
// BadMemory until they have been generated, and UnknownVm.
void survey_generated_code(const VmTables& tables, const ProcessMemory& memory,
                           hotspot_layout& layout);

}  // namespace kheat::user

// What the stamps of bpf/runtimes/hotspot.h read through.
struct hotspot_reader {
  const kheat::user::ProcessMemory& memory;
  std::string header;
};

HOTSPOT_INLINE __u64 hotspot_word_at(hotspot_reader* reader, __u64 address) {
  try {
    return reader->memory.word(address);
  } catch (const kheat::user::BadMemory&) {
    return 0;
  }
}

HOTSPOT_INLINE __u64 hotspot_header_word(const hotspot_reader* reader, __u64 offset) {
  return kheat::user::field_in<std::uint64_t>(reader->header, offset / 8 * 8) >> offset % 8 * 8;
}
