#include "daemon/query/engine/stack_totals.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "daemon/model/catalog_builder.h"

namespace kheat {
namespace {

// Sorted paths make a tree that is depth first, as a block's is. The others then break that order.
RC_GTEST_PROP(StackTotals, EachStackCountsOnceForEachKeyInAnyOrderOfNodes, ()) {
  constexpr std::uint32_t kKeys = 4;
  const auto paths = rc::gen::container<std::vector<std::vector<int>>>(rc::gen::resize(
      8, rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::element(0, 1, 2, 3, 4)))));
  std::vector<std::vector<int>> all = *paths;
  std::ranges::sort(all);
  if (*rc::gen::arbitrary<bool>()) std::ranges::copy(*paths, std::back_inserter(all));

  CatalogBuilder builder;
  std::vector<Row> rows;
  std::vector<std::int64_t> expected(kKeys);
  for (const std::vector<int>& path : all) {
    Row row{{}, {1, static_cast<std::int64_t>(rows.size() + 1)}};
    std::set<std::uint32_t> keys;
    for (const int step : path) {
      row.stack = builder.stack(row.stack, builder.marker(std::to_string(step), true));
      keys.insert(builder.catalog().function_of(row.stack) % kKeys);
    }
    for (const std::uint32_t key : keys) expected[key] += row.weight.value;
    rows.push_back(row);
  }
  const Catalog& catalog = builder.catalog();
  std::vector<std::uint32_t> keys(catalog.functions.size());
  for (FunctionId id = 0; id < keys.size(); ++id) keys[id] = id % kKeys;

  StackTotals stacks;
  stacks.enter(catalog);
  for (const Row& row : rows) stacks.add(row);
  std::vector<WeightSum> totals(kKeys);
  stacks.add_by_function(catalog, keys, totals);
  for (std::uint32_t key = 0; key < kKeys; ++key) RC_ASSERT(totals[key].value == expected[key]);
}

}  // namespace
}  // namespace kheat
