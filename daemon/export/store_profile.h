#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "daemon/model/catalog_builder.h"
#include "daemon/query/engine/scan.h"

namespace kheat {

// What a profile store takes. The defaults are within Pyroscope's, and Parca has none.
struct StoreLimits {
  std::size_t samples = 16'000;
  // Before compression. Pyroscope's size limit is 4 MiB, but its rate limiter never lets more than
  // its burst of 2 MiB through.
  std::size_t bytes = 2'000'000;
  // Each is a series, of which Pyroscope allows a tenant 5,000.
  std::size_t label_sets = 500;
  std::size_t depth = 1000;
  std::size_t label_bytes = 2048;
};

// Adds up the rows of a range for a profile store, and folds them until they are within its limits.
// The total stays exact, as do those of each context and subsystem. It folds along the way too, so
// its memory does not grow with the range. One thread.
class StoreProfile final : public RowSink {
 public:
  enum class Detail : std::uint8_t {
    threads_and_offsets,  // while they fit
    functions,            // no thread, pid or offset, and no module for user code
  };
  // Writes the profile, and returns its size before compression. The catalog has only what the rows
  // refer to.
  using Encode = std::function<std::size_t(const Catalog&, std::span<const Row>)>;

  StoreProfile(const StoreLimits& limits, Detail detail) : limits_(limits), detail_(detail) {}

  void enter(const Catalog& catalog) override;
  void add(const WindowRows& window, std::span<const Row> rows) override;

  // Calls `write` until its result is small enough, or nothing is left to fold.
  void encode(const Encode& write);

  bool is_folded() const { return folded_; }

 private:
  void start_copying();
  FrameId copy_frame(FrameId id);
  StackId copy_stack(StackId id);
  ThreadId copy_thread(ThreadId id);
  WorkId copy_work(WorkId id);
  LabelId copy_label(LabelId id);
  void stay_small();
  void fold(std::size_t label_sets, std::size_t samples, std::size_t nodes);

  const StoreLimits limits_;
  const Detail detail_;
  CatalogBuilder builder_;
  std::vector<Row> rows_;
  std::size_t merged_ = 0;  // how many rows there were after the last merge
  bool folded_ = false;
  bool keeps_offsets_ = detail_ == Detail::threads_and_offsets;

  const Catalog* source_ = nullptr;
  std::optional<CatalogCopier> copier_;
  std::vector<std::uint32_t> depths_, frames_, stacks_, threads_, works_;  // by the source's ids
  std::vector<StackId> path_;
};

// The share of the rows' weight whose stacks have an [other] frame, from 0 to 1.
double share_without_callers(const Catalog& catalog, std::span<const Row> rows);

}  // namespace kheat
