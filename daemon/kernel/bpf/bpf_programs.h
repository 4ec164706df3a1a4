#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The BPF programs that are loaded, asked of the kernel by id. That takes CAP_SYS_ADMIN.
namespace kheat {

// A program's main function, or one of its subprograms.
struct JitedFunction {
  std::uint64_t address = 0;
  std::uint32_t size = 0;
  std::string name;
};

struct JitedProgram {
  std::uint32_t id = 0;
  std::string tag;
  std::vector<JitedFunction> functions;  // the main one first
};

// In rising order. Nothing if this process may not ask.
std::optional<std::vector<std::uint32_t>> bpf_program_ids();

// Nothing if it has gone, is not JITed, or its addresses are hidden.
std::optional<JitedProgram> read_bpf_program(std::uint32_t id);

}  // namespace kheat
