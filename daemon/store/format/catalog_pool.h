#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "daemon/model/catalog.h"

namespace kheat {

// Lets the catalog of one block take over the memory of an earlier one that nobody holds any more.
// A scan then allocates, and frees, few of its many thousands of names. A catalog may outlive the
// pool, and be dropped on any thread.
class CatalogPool {
 public:
  // Its tables may still have an earlier catalog's entries.
  std::shared_ptr<Catalog> take() {
    const auto give_back = [spare = std::weak_ptr(spare_)](Catalog* catalog) {
      const std::unique_ptr<Catalog> owned(catalog);
      if (const std::shared_ptr<Spare> kept = spare.lock()) {
        const std::lock_guard lock(kept->mutex);
        kept->catalog = std::move(*catalog);
      }
    };
    std::unique_lock lock(spare_->mutex);
    std::optional<Catalog> used = std::exchange(spare_->catalog, std::nullopt);
    lock.unlock();
    return {used ? new Catalog(std::move(*used)) : new Catalog, give_back};
  }

 private:
  struct Spare {
    std::mutex mutex;
    std::optional<Catalog> catalog;
  };

  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
};

}  // namespace kheat
