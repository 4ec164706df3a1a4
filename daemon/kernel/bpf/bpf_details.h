#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "daemon/model/event.h"

// What the kernel can tell about BPF code beyond its name. That takes CAP_SYS_ADMIN, and many
// system calls, so it is asked only of code that was sampled or asked about. Any thread.
namespace kheat {

// The source line of the code from `address` up to the next JitedLine's address.
struct JitedLine {
  std::uint64_t address = 0;
  std::string file;
  std::uint32_t line = 0;
  std::string text;
};

// A program's BTF line info. Empty if it has none, or has gone.
std::vector<JitedLine> read_bpf_lines(std::uint32_t program_id);

// Adds to the details of programs and trampolines: "type", and where they can be found
// "attached_to" and a trampoline's "programs". Only the process that attached a kprobe or a
// tracepoint knows of it, so up to `most_descriptors` of other processes are looked at.
void describe_bpf_code(std::span<LoadedImage> images, std::size_t most_descriptors);

}  // namespace kheat
