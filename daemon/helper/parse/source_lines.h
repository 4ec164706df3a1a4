#pragma once

#include <vector>

#include "daemon/model/kept_code.h"
#include "daemon/model/listing.h"

// Which line of source each instruction comes from.
namespace kheat::code {

LineTable lines_from_btf(const std::vector<KeptLine>& kept,
                         const std::vector<Instruction>& instructions);

// Runs in the sandbox. `file` is the image's own file or its debug file, and is known to be of the
// right build. Throws Error if it has no lines for the job's function.
LineTable lines_from_dwarf(int file, const ListingJob& job,
                           const std::vector<Instruction>& instructions);

}  // namespace kheat::code
