#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/kernel/modules/module_watch.h"
#include "daemon/kernel/modules/proc_modules.h"
#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/kernel_code_map.h"

// A module's regions and functions. The caller gives them their lifetimes.
namespace kheat {

// From its own symbol table: its text, then its init text if it has any. In the image, offsets
// in init text follow those in text.
std::vector<CodeRegion> module_regions(const ModuleCode& code, std::string build_id);

// From kallsyms, which has no sizes. `init_text` is where its freed init functions were, which
// may still be listed; 0 if unknown.
std::vector<CodeRegion> module_regions(const ListedModule& module,
                                       const std::vector<ListedSymbol>& symbols,
                                       std::uint64_t init_text, std::string build_id);

}  // namespace kheat
