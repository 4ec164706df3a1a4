#include "daemon/store/history/folded_rows.h"

#include "daemon/model/bounds.h"

namespace kheat {

void FoldedRows::enter(const Catalog& catalog) {
  stacks_.clear();
  threads_.clear();
  std::vector<std::uint8_t> functions;
  for (FunctionId id = 1; needs_.functions && id < catalog.functions.size(); ++id) {
    if (catalog.functions[id].name != kOtherName) continue;
    functions.resize(catalog.functions.size());
    functions[id] = 1;
  }
  if (!functions.empty()) stacks_.resize(catalog.stacks.size());
  for (StackId id = 1; id < stacks_.size(); ++id) {
    stacks_[id] = stacks_[catalog.stacks[id].caller] | functions[catalog.function_of(id)];
  }
  for (ThreadId id = 1; needs_.processes && id < catalog.threads.size(); ++id) {
    const Thread& thread = catalog.threads[id];
    if (thread.pid != 0 || catalog.labels[thread.process_name] != kOtherName) continue;
    threads_.resize(catalog.threads.size());
    threads_[id] = 1;
  }
}

WindowPtr FoldedRows::counted(const WindowPtr& window) {
  if (window->rows.empty()) return window;
  if (window->catalog != catalog_) enter(*(catalog_ = window->catalog));
  if (stacks_.empty() && threads_.empty()) return window;
  std::uint64_t samples = 0;
  for (const Row& row : window->rows) {
    if ((!stacks_.empty() && stacks_[row.stack] != 0) ||
        (!threads_.empty() && threads_[row.thread] != 0)) {
      samples += row.weight.samples;
    }
  }
  if (samples == 0) return window;
  const auto copy = std::make_shared<Window>(*window);
  copy->bounds[Bound::history_rows] = samples;
  return copy;
}

}  // namespace kheat
