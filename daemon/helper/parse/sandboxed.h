#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/helper/protocol/messages.h"
#include "daemon/model/listing.h"
#include "daemon/model/locating.h"

// The only way into this folder for code that has privilege. Each function parses in a new process,
// in the sandbox, and throws Error if that fails. What it returns may come from a parser that the
// file has subverted. A `debug_file` may be -1.
namespace kheat::user {

// What a file says about its separate debug file.
struct DebugClues {
  std::string build_id;
  std::string link_name;
  std::uint32_t link_checksum = 0;
};

// What a quick look at a file shows.
struct FileSurvey {
  bool is_elf = false;
  bool has_symtab = false;
  bool has_code = false;  // a debug file has none
  std::uint64_t digest = 0;
  DebugClues clues;
  std::string mismatch;  // why it is not the debug file that was wanted
};

// With clues, the file is meant to be the debug file that they describe.
FileSurvey survey(int file, const DebugClues* wanted = nullptr);

// Returns a sealed file in memory.
UniqueFd build_index(int file, int debug_file);

// The file's build-id, and nothing else of it. Empty if it has none, or is no ELF file.
std::string read_build_id(int file);

// Of a vmlinux or a module. Returns a sealed file in memory, with a KernelFileCode.
UniqueFd list_kernel_file(int file);

// Memory of a process that lies where its program's text was loaded.
struct TextCopy {
  std::uint64_t text_start = 0;  // where the kernel put the program's first executable segment
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

// The offset in the program's file of which that memory is a copy, if it is one. `memory` is a
// descriptor of /proc/PID/mem.
std::optional<std::uint64_t> locate_copy(int program, int memory, const TextCopy& copy);

// Sets the entries, `more`, `restarted`, and the cursor's offset and digest.
PerfMapRead parse_perf_map_piece(int file, const PerfMapCursor& cursor);

// `memory` is a descriptor of /proc/PID/mem.
RuntimeAttached parse_runtime(int memory, const AttachRuntime& request);
ScriptsRead parse_scripts(int memory, const ReadScripts& request);

}  // namespace kheat::user

namespace kheat::code {

// Disassembles the job's kept code. A BPF program's listing also gets its source lines.
Listing list_kept_code(const ListingJob& job);

// The clues for finding the file's debug file. Throws unless the file is the one that was sampled.
user::DebugClues verify_user_file(int file, const ListingJob& job);

std::vector<Instruction> list_user_function(int file, int debug_file, const ListingJob& job);

// Returns a sealed file in memory.
UniqueFd unpack_module(int file);

// Empty if it is the debug file that the clues describe.
std::string why_not_debug_file(int file, const user::DebugClues& clues);

// Throws if the file has no lines for the job's function.
LineTable read_source_lines(int file, const ListingJob& job,
                            const std::vector<Instruction>& instructions);

// Throws if the file has no DWARF.
Locations read_locations(int file, const LocatingJob& job);

}  // namespace kheat::code
