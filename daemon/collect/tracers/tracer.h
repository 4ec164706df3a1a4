#pragma once

#include <functional>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/window.h"

namespace kheat {

class Namer;

// Something that traces beside the sampler, and adds tables of its own to each window.
// The collector calls these on its thread, in this order, once per window.
class Tracer {
 public:
  using Prepare = std::function<void(const RawThread&, const RawStack&)>;

  virtual ~Tracer() = default;

  // The window ends now: take what was traced, and pass each thread and its stack to `prepare`.
  virtual void close_window(MonoTime end, const Prepare& prepare) = 0;

  // Or else it offers them here, as the sampler does. They then also get the callers that the
  // kernel's unwinder skipped, and their code is kept.
  virtual RawWindow* samples() { return nullptr; }

  // Name what close_window() took, and add it to the window.
  virtual void fill(Namer& namer, Window& window) = 0;
};

}  // namespace kheat
