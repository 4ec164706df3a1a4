#include <elf.h>

#include "daemon/arch/arch.h"

namespace kheat::arch {

constexpr std::string_view kName = "x86_64";
constexpr std::uint16_t kElfMachine = EM_X86_64;
constexpr std::uint8_t kInstructionAlignment = 1;

// cpu_core, cpu_atom and cpu_lowpower.
constexpr std::string_view kHybridPmuPrefix = "cpu_";

constexpr bool kPreemptCountIsVariable = true;
constexpr bool kTracersNeedAtomicFetch = false;

KernelLabel kind_of_label(std::string_view name) {
  if (name.starts_with("__pfx_")) return KernelLabel::padding;
  if (name.starts_with("__") && (name.ends_with("_thunk_start") || name.ends_with("_thunk_end"))) {
    return KernelLabel::boundary;
  }
  if (name.starts_with("__ia32_") || name.ends_with("_thunk_array")) return KernelLabel::alias;
  return KernelLabel::none;
}

}  // namespace kheat::arch
