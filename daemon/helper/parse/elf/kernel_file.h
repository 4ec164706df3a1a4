#pragma once

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/protocol/messages.h"

namespace kheat::user {

// The code symbols of a vmlinux, or those of a module at the offsets that loading gives them. Data
// and init text are left out, as is any section of a module whose place the file does not decide.
// Throws Error if no symbol is left.
KernelFileCode kernel_file_code(const ElfFile& file);

}  // namespace kheat::user
