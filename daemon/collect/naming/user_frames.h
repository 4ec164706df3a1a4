#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "bpf/arch/unwind_registers.h"
#include "bpf/runtimes/scripts.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/bounds.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/health.h"

namespace kheat::user {

struct LoadedIndex;
struct Process;
class Runtimes;

// A stack's user frames, and what they lack.
struct NamedStack {
  StackId stack = kNone;
  bool is_whole = false;
  bool lacks_mapping = false;
  const LoadedIndex* lacks_table = nullptr;  // the file whose missing table ended the walk
  std::optional<Bound> lacks_names;          // the limit that kept frames from being named
  std::optional<Bound> lacks_map;            // the runtime whose generated code has no perf map
};

// Turns the addresses of user stacks into the frames of one window's catalog.
//
// An address means something only in one process at one time, and a window has many thousands of
// them. Each address is first resolved to a file and an offset, by the mappings that the process
// had while it was sampled. That pair is the same in every process, so it is looked up in the
// file's symbols once per window, and a whole chain of callers is remembered by its hash. This
// class uses only what is known already and never waits: UserStacks::prepare() asks for it
// beforehand. What is not known stays unnamed, and a stack whose checksum contradicts the known
// mappings is refused.
//
// UserStacks owns it, and calls window_done() after each window. Collector thread only. A stack
// costs a search of the mappings wherever its frames change mapping. Naming a chain of callers that
// the window has had before costs one hash lookup.
class FrameNamer {
 public:
  // The argument is said of the machine on which the stacks were taken.
  explicit FrameNamer(bool has_link_register = UNWIND_HAS_LINK_REGISTER != 0);
  ~FrameNamer();

  // Nothing if the stack shows that the process has other mappings than are known.
  std::optional<NamedStack> name(const RawStack& stack, const Process& process,
                                 std::uint64_t samples, CatalogBuilder& catalog,
                                 const Runtimes* runtimes = nullptr);
  // The stack to use for samples of a process whose mappings are not known.
  StackId unknown(std::uint64_t samples, CatalogBuilder& catalog);
  // The stack to use for samples whose walk ended with USER_STACK_IN_ENTRY.
  StackId in_entry(std::uint64_t samples, CatalogBuilder& catalog);

  // Forgets the catalog's ids.
  void window_done();

  void report(Health& health) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

inline bool is_script_frame(const RawStack& stack, std::size_t frame) {
  return ::is_script_frame(stack.user[frame]) != 0 && stack.may_have_script_frames();
}

// The address to look up for a frame. A return address belongs to the call before it, which may be
// its function's last instruction.
inline std::uint64_t code_address(const RawStack& stack, std::size_t frame) {
  return frame == 0 ? stack.user[0] : stack.user[frame] - 1;
}

}  // namespace kheat::user
