#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/bounds.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/health.h"

namespace kheat::user {

struct LoadedIndex;
struct Process;

// A stack's user frames, and what they lack.
struct NamedStack {
  StackId stack = kNone;
  bool is_whole = false;
  bool lacks_mapping = false;
  const LoadedIndex* lacks_table = nullptr;  // of the file where the walk stopped for want of one
  std::optional<Bound> lacks_names;          // for this bound
};

// Turns a process's addresses into frames of one catalog, from what is known already. A chain of
// callers that the window has had before costs one hash lookup. Collector thread only.
class FrameNamer {
 public:
  FrameNamer();
  ~FrameNamer();

  // Nothing if the stack shows that the process has other mappings than are known.
  std::optional<NamedStack> name(const RawStack& stack, const Process& process,
                                 std::uint64_t samples, CatalogBuilder& catalog);
  // The stack of samples for which it is not known what code their process had.
  StackId unknown(std::uint64_t samples, CatalogBuilder& catalog);

  // Forgets the catalog's ids.
  void window_done();

  void report(Health& health) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The address to look up for a frame. A return address belongs to the call before it, which may be
// its function's last instruction.
inline std::uint64_t code_address(const RawStack& stack, std::size_t frame) {
  return frame == 0 ? stack.user[0] : stack.user[frame] - 1;
}

}  // namespace kheat::user
