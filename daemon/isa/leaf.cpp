#include "daemon/isa/leaf.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

namespace kheat::isa {
namespace {

constexpr int kMostLeafSteps = 512;

}  // namespace

// The stack has one depth at each instruction, so any path that comes to an answer will do.
Leaf examine_leaf(const LeafRules& rules, const CodeAt& code, std::uint64_t address,
                  bool in_thunk) {
  using Kind = LeafStep::Kind;
  std::vector<std::pair<std::uint64_t, std::int64_t>> paths{{address, 0}};
  std::vector<std::uint64_t> targets;
  for (int steps = 0; steps < kMostLeafSteps && !paths.empty(); ++steps) {
    const auto [at, before] = paths.back();
    paths.pop_back();
    const LeafStep step = rules.step(code, at, before);
    const std::int64_t pushed = before + step.pushed;
    if (step.kind == Kind::has_frame) return {Leaf::Kind::has_frame};
    if ((step.kind == Kind::finds_caller || (step.kind == Kind::jumps_by_register && in_thunk)) &&
        pushed <= 0 && -pushed <= std::numeric_limits<std::uint8_t>::max()) {
      return {Leaf::Kind::hides_caller, static_cast<std::uint8_t>(-pushed)};
    }
    if ((step.kind == Kind::jumps || step.kind == Kind::branches) &&
        std::ranges::find(targets, step.target) == targets.end()) {
      targets.push_back(step.target);
      paths.emplace_back(step.target, pushed);
    }
    if (step.kind == Kind::goes_on || step.kind == Kind::branches) {
      paths.emplace_back(at + step.size, pushed);
    }
  }
  return {};
}

}  // namespace kheat::isa
