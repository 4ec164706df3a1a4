#pragma once

#include <cstdint>
#include <memory>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/health.h"

namespace kheat {

class KernelCode;

// Puts back the callers that the kernel's unwinder skips: see daemon/isa/leaf.h. A caller is put
// back only if the leaf's code shows where its return address is, and that address follows a call.
// Collector thread only. The first sample at an address costs a few system calls, and later ones a
// hash lookup.
class HiddenCallers {
 public:
  HiddenCallers();
  ~HiddenCallers();

  // `kernel` must have caught up with the end of the window.
  void restore(RawWindow& window, KernelCode& kernel);

  void report(Health& health) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
