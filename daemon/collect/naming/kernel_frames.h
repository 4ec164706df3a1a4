#pragma once

#include <cstdint>
#include <memory>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/symbols/kernel/kernel_names.h"

namespace kheat {

class CodeCapture;

// Names the kernel stacks of one window. The code map must not change while it lives.
// One hash lookup per frame, after the first time.
class KernelFrames {
 public:
  // With `capture`, each running function gets the id of its captured code.
  KernelFrames(const KernelNames& code, CatalogBuilder& catalog,
               const CodeCapture* capture = nullptr);
  ~KernelFrames();

  // Whether the stack goes back to where the kernel was entered, or to the start of a thread.
  bool is_whole(const RawStack& stack) const;

  struct Appended {
    StackId stack = kNone;
    bool is_plain = true;  // all are core kernel code and none opens an interrupt, as is usual
  };

  // Puts the stack's kernel frames on top of `caller`.
  Appended append(StackId caller, const RawStack& stack);

  // The image of the core kernel.
  ImageId vmlinux();

 private:
  struct Named {
    FrameId frame = kNone;
    bool enters_kernel = false;  // a trap's entry: the next address is not a return address
    bool is_plain = false;
    bool is_unknown = false;
  };

  ImageId image_of(const KernelUnit& unit);
  LabelId owner_label(const KernelUnit& unit, const Function& function);
  FrameId named_by_caller(FrameId caller);
  Named name(std::uint64_t address, bool is_return, SampleSpan span);
  Named name_in_core(const CodeRegion& core, std::uint64_t address, bool is_return);
  Named name_in(const CodeRegion& region, std::uint64_t address, bool is_return);

  const KernelNames& code_;
  CatalogBuilder& catalog_;
  const CodeCapture* capture_;
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace kheat
