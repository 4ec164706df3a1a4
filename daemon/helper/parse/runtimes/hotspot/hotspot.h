#pragma once

#include <cstdint>
#include <string_view>

#include "daemon/helper/parse/runtimes/runtime.h"

// The HotSpot JVM of Java 11, 17, 21 and 25.
namespace kheat::user {

std::optional<RuntimeFile> recognise_hotspot(const ElfFile& file, const FileFunctions& functions);
RuntimeAttached attach_hotspot(std::string_view facts, std::uint64_t load_bias,
                               const ProcessMemory& memory);
ScriptReader hotspot_code_reader(std::string_view state, const ProcessMemory& memory);

inline constexpr Runtime kHotSpot{Language::java, recognise_hotspot, attach_hotspot,
                                  hotspot_code_reader};

}  // namespace kheat::user
