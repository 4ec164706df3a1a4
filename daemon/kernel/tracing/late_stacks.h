#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "bpf/tracers/waits.h"
#include "daemon/kernel/tracing/trace_tables.h"

namespace kheat {

// User stacks that were walked after their waits began, kept for as long as those last.
class LateStacks {
 public:
  // Each sleeper_stack in `records` replaces any earlier one of its wait.
  void add(std::span<const std::uint64_t> records);
  // Replaces the user frames of the drain's waits that have a stack here, and forgets the stacks
  // of waits that are over.
  void complete(TraceDrain& drain);

 private:
  struct Stack {
    walk_summary summary{};
    std::vector<std::uint64_t> frames;
    unsigned drains_unused = 0;
  };

  std::size_t append_site(std::span<const std::uint64_t> words, std::vector<std::uint64_t>& to);

  std::map<std::pair<std::uint32_t, std::uint64_t>, Stack> stacks_;  // by thread and start
};

}  // namespace kheat
