#include <algorithm>
#include <map>
#include <memory>

#include "common/text.h"
#include "daemon/helper/parse/runtimes/hotspot/compiled_code.h"
#include "daemon/helper/parse/runtimes/hotspot/hotspot.h"
#include "daemon/helper/parse/runtimes/hotspot/vm_state.h"

namespace kheat::user {
namespace {

constexpr unsigned kHasLineTable = 1;

// test %eax, (REGISTER)
bool is_safepoint_poll(std::string_view code) {
  if (code.starts_with('\x41')) code.remove_prefix(1);
  return code.size() >= 2 && code[0] == '\x85' && (static_cast<std::uint8_t>(code[1]) & 0xb8U) == 0;
}

struct VmBytes {
  std::uint64_t start = 0, end = 0;

  bool operator==(const VmBytes&) const = default;
};

struct NmethodTables {
  std::uint64_t code = 0;
  VmBytes metadata, scopes, points;

  bool operator==(const NmethodTables&) const = default;
};

class HotSpotObjects {
 public:
  HotSpotObjects(const HotSpotState& state, const ProcessMemory& memory)
      : state_(state), memory_(memory), reader_{memory, {}} {}

  ScriptCode read(const script_object& object) {
    expect_in_memory(stamp_of(object) == object.stamp, "the code is gone");
    ScriptCode code = object.kind == HOTSPOT_METHOD ? interpreted_code(method_at(object.address))
                                                    : blob_at(object.address);
    expect_in_memory(stamp_of(object) == object.stamp, "the code is gone");
    return code;
  }

 private:
  std::uint64_t stamp_of(const script_object& object) {
    const hotspot_layout& layout = state_.layout;
    if (object.kind == HOTSPOT_METHOD) {
      const hotspot_method method = find_method(object.address);
      return hotspot_method_stamp(&layout, &reader_, &method);
    }
    reader_.header = memory_.bytes(object.address - layout.block_bytes, layout.header_bytes);
    const std::uint64_t stamp = hotspot_blob_stamp(&layout, &reader_);
    expect_in_memory(stamp != 0, "the block is free");
    return stamp;
  }

  hotspot_method find_method(std::uint64_t address) {
    hotspot_method method{};
    expect_in_memory(hotspot_find_method(&state_.layout, &reader_, address, &method) != 0,
                     "a method has no name");
    return method;
  }

  std::string symbol_at(std::uint64_t address) const {
    return memory_.bytes(address + state_.layout.symbol_text,
                         memory_.read<std::uint16_t>(address + state_.layout.symbol_length));
  }

  std::string bytes_in(const VmBytes& range) const {
    return memory_.bytes(range.start, range.end - range.start);
  }

  // Each object of a request ran before it was made. So one that is still there afterwards has had
  // the same methods throughout, and can share them with the others.
  const JavaMethod& method_at(std::uint64_t address) {
    if (const auto known = methods_.find(address); known != methods_.end()) return known->second;
    const hotspot_method found = find_method(address);
    JavaMethod method;
    method.function.name = java_function_name(symbol_at(found.names[HOTSPOT_CLASS_NAME]),
                                              symbol_at(found.names[HOTSPOT_METHOD_NAME]));
    if (found.names[HOTSPOT_FILE_NAME] != 0) {
      method.function.file = valid_utf8(symbol_at(found.names[HOTSPOT_FILE_NAME]));
    }
    const std::uint64_t body = found.code - state_.layout.body_bytes;
    if ((memory_.read<std::uint8_t>(body + state_.body_flags) & kHasLineTable) != 0) {
      const std::uint64_t words = memory_.read<std::uint32_t>(body + state_.body_words);
      const std::string table = bytes_in({found.code + found.code_size, body + words * 8});
      method.lines = java_lines(VmStream(table, state_.version));
    }
    if (!method.lines.empty()) {
      method.function.first_line = std::ranges::min(method.lines, {}, &JavaLine::line).line;
    }
    return methods_[address] = std::move(method);
  }

  NmethodTables tables_of(std::uint64_t blob) const {
    const std::string header = memory_.bytes(blob, state_.layout.nmethod_bytes);
    const auto address = [&](std::uint16_t at) { return field_in<std::uint64_t>(header, at); };
    const auto offset = [&](std::uint16_t at) { return field_in<std::uint32_t>(header, at); };
    if (state_.immutable_data == 0) {
      const std::uint64_t scopes = address(state_.nmethod_scopes);
      const std::uint64_t points = blob + offset(state_.nmethod_points);
      return {address(state_.blob_code),
              {blob + offset(state_.nmethod_metadata), scopes},
              {scopes, points},
              {points, blob + offset(state_.nmethod_points_end)}};
    }
    const std::uint64_t fixed = address(state_.immutable_data);
    const std::uint64_t changing = address(state_.mutable_data);
    const std::uint64_t scopes = fixed + offset(state_.nmethod_scopes);
    return {blob + offset(state_.blob_code),
            {changing + offset(state_.relocation_bytes), changing + offset(state_.mutable_bytes)},
            {scopes, fixed + offset(state_.immutable_bytes)},
            {fixed + offset(state_.nmethod_points), scopes}};
  }

  std::vector<DebugPoint> points_of(std::uint64_t blob, const NmethodTables& tables) const {
    const std::string table = bytes_in(tables.points);
    const auto size =
        static_cast<std::uint32_t>(hotspot_header_word(&reader_, state_.layout.blob_size));
    const std::string code = memory_.bytes(blob, size);
    expect_in_memory(state_.point_bytes != 0, "a point has no size");
    std::vector<DebugPoint> points;
    for (std::size_t at = 0; at < table.size(); at += state_.point_bytes) {
      const auto scope = field_in<std::uint32_t>(table, at + state_.point_scope);
      // The table starts and ends with points that have no scope.
      if (scope == 0) continue;
      const std::uint64_t position =
          tables.code - blob + field_in<std::uint32_t>(table, at + state_.point_pc);
      expect_in_memory(position <= size, "a point is outside its code");
      points.push_back({static_cast<std::uint32_t>(position), scope,
                        is_safepoint_poll(std::string_view(code).substr(position))});
    }
    return points;
  }

  ScriptCode nmethod_at(std::uint64_t blob) {
    DebugInfo info;
    info.version = state_.version;
    info.method = hotspot_header_word(&reader_, state_.layout.nmethod_method);
    const NmethodTables tables = tables_of(blob);
    // The wrapper of a native method has no tables.
    if (tables.points.start != tables.points.end) {
      info.points = points_of(blob, tables);
      info.scopes = bytes_in(tables.scopes);
      const std::string metadata = bytes_in(tables.metadata);
      for (std::size_t at = 0; at + 8 <= metadata.size(); at += 8) {
        info.metadata.push_back(field_in<std::uint64_t>(metadata, at));
      }
      // Each safepoint has a map of references, and no other point has.
      const std::uint64_t maps = memory_.word(blob + state_.blob_oop_maps);
      info.is_complete = info.points.size() > (maps != 0 ? memory_.read<std::uint32_t>(maps) : 0);
    }
    ScriptCode code = compiled_code(
        info, [this](std::uint64_t address) -> const JavaMethod& { return method_at(address); });
    // Tables outside the blob are freed a moment before it is.
    expect_in_memory(tables_of(blob) == tables, "the code is gone");
    return code;
  }

  ScriptCode blob_at(std::uint64_t blob) {
    if (hotspot_is_nmethod(&state_.layout, &reader_) != 0) return nmethod_at(blob);
    ScriptFunction stub;
    stub.name =
        valid_utf8(memory_.text(hotspot_header_word(&reader_, state_.layout.blob_name), 256));
    stub.is_native = true;
    return {{stub}, {{0, 0, 0}}, {{0, 1}}};
  }

  HotSpotState state_;
  const ProcessMemory& memory_;
  hotspot_reader reader_;
  std::map<std::uint64_t, JavaMethod> methods_;
};

}  // namespace

ScriptReader hotspot_code_reader(std::string_view state, const ProcessMemory& memory) {
  const auto objects = std::make_shared<HotSpotObjects>(struct_in<HotSpotState>(state), memory);
  return [objects](const script_object& object) { return objects->read(object); };
}

}  // namespace kheat::user
