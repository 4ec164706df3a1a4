#pragma once

#include <cstdint>

#include "daemon/symbols/kernel/kernel_code_map.h"
#include "daemon/symbols/kernel/owners/kernel_owners.h"

namespace kheat {

// What naming needs to know of a kernel: the running one, or one that perf recorded.
class KernelNames {
 public:
  virtual ~KernelNames() = default;

  // Null while addresses are hidden.
  virtual const CodeRegion* core() const = 0;
  // Null if no one region is known to have held the address all through the span.
  virtual const CodeRegion* find(std::uint64_t address, SampleSpan span) const = 0;
  // For an address that find() has no region for: whether its code is such as nothing reports. It
  // is not if events were lost, or if the span meets a tenant's life: then it may be anyone's.
  virtual bool is_unreported(std::uint64_t address, SampleSpan span) const = 0;

  virtual const KernelOwners& owners() const = 0;
};

}  // namespace kheat
