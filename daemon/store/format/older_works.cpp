#include "daemon/store/format/older_works.h"

#include <utility>
#include <vector>

#include "daemon/model/work.h"

namespace kheat {

void add_older_works(Catalog& catalog, std::span<Window> windows) {
  CatalogBuilder added;
  WorkReader reader(catalog, added);
  std::vector<std::pair<Context, WorkId>> last(catalog.stacks.size());  // by stack
  for (Window& window : windows) {
    for (Row& row : window.rows) {
      auto& [context, work] = last[row.stack];
      if (std::exchange(context, row.context) != row.context) {
        work = reader.read(row.stack, context);
      }
      row.work = work;
    }
  }
  const Catalog& works = added.catalog();
  const auto first_label = static_cast<LabelId>(catalog.labels.size());
  catalog.labels.insert(catalog.labels.end(), works.labels.begin() + 1, works.labels.end());
  for (const Work& work : std::span(works.works).subspan(1)) {
    catalog.works.push_back({.entry = first_label + work.entry - 1, .signs = work.signs});
  }
}

}  // namespace kheat
