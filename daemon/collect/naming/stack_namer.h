#pragma once

#include <optional>

#include "daemon/collect/naming/kernel_frames.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/work.h"

namespace kheat {

class CodeCapture;

// Puts kernel frames on top of named user frames, and says who pays for the result and what work it
// is. It reads nothing of the machine, so it serves the sampler and perf.data files alike. It owns
// one catalog. One thread.
class StackNamer {
 public:
  explicit StackNamer(const KernelNames& kernel, const CodeCapture* capture = nullptr)
      : kernel_(kernel, catalog_, capture) {}

  struct Stack {
    // User frames, then kernel frames, under a [truncated] root if either part is cut. Never kNone.
    StackId id = kNone;
    ImageId charged = kNone;           // who pays: see charging.h
    std::optional<Context> interrupt;  // the kind of interrupt that its frames show, if any
  };

  bool is_whole_in_kernel(const RawStack& raw) const { return kernel_.is_whole(raw); }
  // `user` is the stack's user frames, or kNone. `is_whole` is said of its kernel frames.
  Stack on_top_of(StackId user, const RawStack& raw, bool is_whole);
  // For a stack that is already in the catalog and whose leaf is kernel code.
  Stack in_kernel(StackId stack);

  WorkReader& works() { return works_; }
  CatalogBuilder& catalog() { return catalog_; }

 private:
  StackId under_truncated_root(StackId stack);

  CatalogBuilder catalog_;
  WorkReader works_{catalog_};
  KernelFrames kernel_;
};

}  // namespace kheat
