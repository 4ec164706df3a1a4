#include <elf.h>

#include "daemon/arch/arch.h"

namespace kheat::arch {

constexpr std::string_view kName = "aarch64";
constexpr std::uint16_t kElfMachine = EM_AARCH64;
constexpr std::uint8_t kInstructionAlignment = 4;

// Each kind of core has a PMU, and the kernel gives an event on one CPU to that CPU's. Before
// Linux 6.6 it refuses a generic event that names its PMU.
constexpr std::string_view kHybridPmuPrefix;

constexpr bool kPreemptCountIsVariable = false;
constexpr bool kTracersNeedAtomicFetch = true;

// Start-up code and the EFI stub have their own names for what they share with the kernel. The
// usual names of the string functions are weak, and would otherwise lose.
KernelLabel kind_of_label(std::string_view name) {
  const bool is_alias = name.starts_with("__pi_") || name.starts_with("__efistub_") ||
                        name == "__memcpy" || name == "__memmove" || name == "__memset";
  return is_alias ? KernelLabel::alias : KernelLabel::none;
}

}  // namespace kheat::arch
