#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/pair_index.h"

namespace kheat {

// Numbers the groups of rows whose totals are exact in all of history, summaries included: those
// that share a payer, a context and a Work. The numbers outlast catalogs. One thread.
class WorkGroups {
 public:
  struct Group {
    ModuleId payer = kNone;
    Context context = Context::user;
    std::uint32_t work = 0;
  };
  struct NamedWork {
    Subsystem subsystem = Subsystem::unknown;
    ModuleId builtin = kNone;
    std::string entry;
    Signs signs = 0;

    auto operator<=>(const NamedWork&) const = default;
  };

  // The rows given to number_of() belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);
  std::uint32_t number_of(const Row& row);

  const std::vector<Group>& groups() const { return groups_; }  // the first stands for none
  const NamedWork& work(const Group& group) const { return works_[group.work]; }
  const Module& module(ModuleId id) const { return names_.modules()[id]; }

 private:
  NameTable names_;
  std::vector<Group> groups_{Group{}};
  PairIndex group_numbers_;
  std::vector<NamedWork> works_{NamedWork{}};
  std::map<NamedWork, std::uint32_t> work_numbers_{{NamedWork{}, 0}};
  std::vector<std::uint32_t> by_work_;
};

// Adjacent windows in which the host did much the same.
struct Stratum {
  Window sum;                  // their times, tallies, bounds and facts, with no rows
  std::vector<Weight> groups;  // by number; may be shorter than WorkGroups::groups()
  std::size_t windows = 1;
  TimeRange typical;  // the window that is most like their mean
};

// Divides windows into a bounded number of strata. Whenever there is one too many, it merges the
// two neighbours that differ least in the costs of modules, subsystems, signs and withheld time, by
// Ward's criterion. So steady hours share a stratum, and an incident keeps its own. One thread.
class Strata {
 public:
  explicit Strata(std::size_t most) : most_(most) {}

  // Oldest first. A summary will do. O(rows + groups).
  void add(const Window& window);

  std::size_t size() const { return entries_.size(); }
  const Stratum& operator[](std::size_t number) const { return entries_[number].stratum; }
  WorkGroups& groups() { return groups_; }

 private:
  using Costs = std::vector<double>;  // cores, by trait

  struct Entry {
    Stratum stratum;
    Costs mean;
    Costs typical;
    double cost_of_merging = 0;  // with the entry before it
  };

  enum class TraitKind : std::uint8_t { module, subsystem, signs, withheld };

  std::size_t trait(TraitKind kind, std::uint32_t value);
  Costs costs_of(const Stratum& stratum);
  void merge_with_next(std::size_t number);
  void weigh_merging(std::size_t number);

  std::size_t most_;
  std::vector<Entry> entries_;
  WorkGroups groups_;
  std::shared_ptr<const Catalog> catalog_;
  PairIndex traits_;
  std::uint32_t trait_count_ = 0;
};

}  // namespace kheat
