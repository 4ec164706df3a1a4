#include "daemon/kernel/sampling/code_address_mask.h"

namespace kheat {

// The signature starts where the kernel's address size ends, anywhere from bit 36 to bit 52. So the
// processor is asked to strip a user address of all ones. Without pointer authentication, xpaclri
// does nothing.
std::uint64_t code_address_mask() {
  constexpr unsigned kKernelHalfBit = 55;
  std::uint64_t mask = (std::uint64_t{1} << kKernelHalfBit) - 1;
  asm("mov x30, %0; hint #7 /* xpaclri */; mov %0, x30" : "+r"(mask) : : "x30");
  return mask;
}

}  // namespace kheat
