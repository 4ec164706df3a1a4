#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/helper/parse/elf/indexer.h"
#include "daemon/helper/parse/runtimes/process_memory.h"
#include "daemon/helper/protocol/scripts.h"
#include "daemon/model/catalog.h"

// Everything in this folder reads users' files and memory, so it runs only in the helper's sandbox.
namespace kheat::user {

// Describes an object, if it has the walker's stamp both before and after it is read. Throws
// BadMemory otherwise. One reader serves one request, so it may remember what objects share.
struct ScriptReader : std::function<ScriptCode(const script_object&)> {
  using function::function;

  // If set, it gives the process's state for later requests, with what is costly to learn again.
  std::function<std::string()> next_state;
};

// The parser of one language runtime. runtime.cpp lists them.
struct Runtime {
  Language language;
  // Nothing if the file does not contain this runtime. It sees every file, so that must be quick.
  std::optional<RuntimeFile> (*recognise)(const ElfFile& file, const FileFunctions& functions);
  // BadMemory means that the runtime is still starting.
  RuntimeAttached (*attach)(std::string_view facts, std::uint64_t load_bias,
                            const ProcessMemory& memory);
  ScriptReader (*reader)(std::string_view state, const ProcessMemory& memory);
};

RuntimeFile recognise_runtime(const ElfFile& file, const FileFunctions& functions);
RuntimeAttached attach_in_memory(const AttachRuntime& request, const ProcessMemory& memory);
ScriptsRead read_in_memory(const ReadScripts& request, const ProcessMemory& memory);

// For facts, layouts and states that are plain structs.
template <typename Plain>
std::string bytes_of_struct(const Plain& value) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Plain>
Plain struct_in(std::string_view bytes) {
  if (bytes.size() != sizeof(Plain)) throw Error("what is known of its runtime is damaged");
  Plain value{};
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace kheat::user
