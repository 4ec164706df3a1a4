#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "daemon/model/catalog_builder.h"
#include "daemon/model/context.h"
#include "daemon/model/frame_roles.h"

namespace kheat {

// The values of Work::entry that are not a system call's name.
inline constexpr std::string_view kPageFaultEntry = "[page fault]";
inline constexpr std::string_view kInterruptEntry = "[interrupt]";
inline constexpr std::string_view kSoftInterruptEntry = "[soft interrupt]";
inline constexpr std::string_view kKernelThreadEntry = "[kernel thread]";
inline constexpr std::string_view kExceptionEntry = "[exception]";  // any but a page fault
inline constexpr std::string_view kUnnamedCallEntry = "[system call]";

// Says what kind of Work a stack is. Each function is looked at once, and after that a stack costs
// O(depth). One thread.
class WorkReader {
 public:
  explicit WorkReader(CatalogBuilder& catalog) : WorkReader(catalog.catalog(), catalog) {}
  // The stacks are in one catalog, which may only grow, and the works go to another.
  WorkReader(const Catalog& stacks, CatalogBuilder& works) : stacks_(stacks), works_(works) {}

  // kNone outside the kernel. `syscall` is the name of the call that the thread was in, as a label
  // of the works' catalog. Without it, the call is named only if the stack shows it.
  WorkId read(StackId stack, Context context, LabelId syscall = kNone);

 private:
  struct Traits {
    bool in_kernel = false;  // if not, nothing else is filled in
    FrameRole role = FrameRole::code;
    Subsystem subsystem = Subsystem::unknown;
    bool shared = false;
    bool trap = false;
    bool serves_call = false;
    ImageId builtin = kNone;
    LabelId entry = kNone;  // the system call that it starts
    Signs signs = 0;
  };

  const Traits& traits_of(FunctionId id);
  Traits read_traits(FunctionId id);

  const Catalog& stacks_;
  CatalogBuilder& works_;
  std::vector<std::optional<Traits>> traits_;  // by function
};

}  // namespace kheat
