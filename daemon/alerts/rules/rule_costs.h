#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/alerts/rules/rule.h"
#include "daemon/query/engine/row_source.h"

namespace kheat {

// A module or BPF program as alerts know it: all builds and loads of it are one.
struct ModuleName {
  ImageKind kind = ImageKind::unknown;
  std::string name;

  bool operator==(const ModuleName&) const = default;
  bool operator<(const ModuleName& other) const {
    return kind != other.kind ? kind < other.kind : name < other.name;
  }
};

// By CPU for a rule on single CPUs; else one entry, at kAnyCpu.
using CostByCpu = std::map<std::uint16_t, Weight>;
using RuleCosts = std::map<ModuleName, CostByCpu>;

// The rows of the rule's measure. As in the views, parked threads count only where modules are
// named.
RowSource row_source_for(const AlertRule& rule);

// Adds up what a rule looks at in a window. O(rows): its globs are tried once for each image of a
// catalog, and only for those that are charged.
class CostReader {
 public:
  RuleCosts read(const AlertRule& rule, const WindowRows& window);

 private:
  enum class Verdict : std::uint8_t { untried, watched, ignored };

  std::weak_ptr<const Catalog> catalog_;
  std::vector<Verdict> verdicts_;  // by ImageId
};

}  // namespace kheat
