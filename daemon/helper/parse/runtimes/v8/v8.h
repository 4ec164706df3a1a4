#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "bpf/runtimes/v8.h"
#include "daemon/helper/parse/runtimes/runtime.h"

// V8, as Node.js 20, 22 and 24 have it on x86-64.
namespace kheat::user::v8 {

// How the records that tell Maglev's inlined frames are encoded.
struct TranslationFormat {
  std::string_view operand_counts;   // a digit for each opcode; empty if they are not known
  std::uint8_t first_begin = 0;      // of the two opcodes that begin a record
  std::uint8_t safepoint_count = 0;  // its offset in the table of safepoints
};

// What V8's own `v8dbg_` symbols leave out.
struct Version {
  std::uint8_t major = 0;
  std::uint8_t minor = 0;
  std::uint16_t code_deoptimization = 0, code_positions = 0, code_flags = 0, code_size = 0;
  std::uint16_t bytecode_positions = 0;
  // A scope's flags, and its list of locals. Its place in the source is at `scope_range`, or comes
  // after its names if that is 0.
  std::uint16_t scope_flags = 0, scope_locals = 0, scope_range = 0;
  // The way from a page of the heap to the list of all scripts. `page_metadata` is 0 where the page
  // holds that itself.
  std::uint16_t page_metadata = 0, metadata_heap = 0;
  std::uint16_t isolate_scripts = 0;
  TranslationFormat translations;
};

// Null for a version that is not known.
const Version* find_version(int major, int minor);

// The numbers by which an object's map tells its type.
struct Types {
  std::uint16_t shared = 0, scope = 0, script = 0, debug_info = 0, code = 0, bytecode = 0;
  std::uint16_t interpreter_data = 0, list = 0, weak_array = 0;
  std::uint16_t bytes = 0, deoptimization = 0, deoptimization_bytes = 0, literals = 0;
};

// A file's facts, with the file's addresses, and a process's state, with its own.
struct Build {
  v8_layout layout{};
  std::uint8_t major = 0, minor = 0;
  Types types;
  std::uint16_t shared_scope = 0;
  std::uint16_t bytecode_data = 0;
  std::uint16_t deoptimization_literals = 0, deoptimization_inlinings = 0;
  // The size of each bytecode: plain, then after each of the two prefixes. None if stripped.
  std::uint16_t bytecodes = 0;
  std::array<std::uint8_t, 768> bytecode_sizes{};
};

std::optional<RuntimeFile> recognise(const ElfFile& file, const FileFunctions& functions);
RuntimeAttached attach(std::string_view facts, std::uint64_t load_bias,
                       const ProcessMemory& memory);
ScriptReader reader(std::string_view state, const ProcessMemory& memory);

inline constexpr Runtime kRuntime{Language::javascript, recognise, attach, reader};

}  // namespace kheat::user::v8
