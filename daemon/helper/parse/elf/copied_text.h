#pragma once

#include <cstdint>
#include <optional>

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/sandboxed.h"

namespace kheat::user {

// The offset in the program's file of which the memory is a copy. Nothing if it holds other code,
// as a packer's does. `memory` is a descriptor of /proc/PID/mem.
std::optional<std::uint64_t> offset_of_copy(const ElfFile& program, int memory,
                                            const TextCopy& copy);

}  // namespace kheat::user
