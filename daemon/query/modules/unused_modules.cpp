#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/modules/module_views.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

// Finds the modules that are on any stack, and how long any other module could have run without
// being seen.
class SeenModules : public RowSink {
 public:
  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    visited_.assign(catalog.stacks.size(), false);
    seen_.assign(catalog.images.size(), false);
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    if (window.frequency == 0) return;
    const std::uint32_t lowest = window.rates.varies() ? window.rates.lowest : window.frequency;
    longest_period_ = std::max(longest_period_, kSecond / lowest);
    for (const CpuTally& cpu : window.cpus) unaccounted_ += cpu.time_missing(window.frequency);
    for (const Row& row : rows) {
      if (!in_kernel(row.context)) continue;
      seen_[row.charged] = true;
      if (catalog_->images[row.charged].name == kUnknownName) {
        unaccounted_ += Nanos(row.weight.value);
      }
      for (StackId at = row.stack; at != kNone && !visited_[at]; at = catalog_->stacks[at].caller) {
        visited_[at] = true;
        seen_[catalog_->image_of(at)] = true;
      }
    }
  }

  void leave(const Catalog& catalog) override {
    for (ImageId id = 0; id < seen_.size(); ++id) {
      if (seen_[id] && catalog.images[id].kind == ImageKind::module) {
        names_.insert(catalog.images[id].name);
      }
    }
  }

  bool contains(const std::string& module) const { return names_.contains(module); }

  // Code that runs for t, out of step with the sampler, escapes it with probability
  // exp(-t / period): 5% at three periods. Every sample that has no owner could be its own too.
  Nanos most_unnoticed() const {
    constexpr double kChanceOfError = 0.05;
    return Nanos(std::llround(-std::log(kChanceOfError) *
                              static_cast<double>(longest_period_.count()))) +
           unaccounted_;
  }

 private:
  const Catalog* catalog_ = nullptr;
  std::vector<bool> visited_, seen_;  // by stack, and by image
  std::set<std::string> names_;
  Nanos longest_period_{};
  Nanos unaccounted_{};
};

void refuse_blind_samples(const v1::Coverage& coverage) {
  const std::string what = "cannot tell which modules are unused";
  if (coverage.scoped()) {
    throw Error(what, "only one process tree was sampled", "sample the whole machine");
  }
  if (coverage.kernel_hidden()) {
    throw Error(what, "the kernel hid its addresses", "see kheat status");
  }
  if (counter_was_starved(coverage)) {
    throw Error(what, "the cycles counter was not running for some of this range",
                "choose another range, with --since or --for");
  }
  if (coverage.covered_seconds() <= 0) {
    throw Error(what, "nothing was sampled in this range", "choose another with --since or --for");
  }
}

std::vector<ModuleUses> recorded_modules(const QueryInput& input) {
  std::vector<ModuleUses> modules;
  if (!input.loaded_images) return modules;
  for (const LoadedImage& image : input.loaded_images()) {
    if (image.kind != ImageKind::module) continue;
    modules.push_back({.name = image.name, .doubt = "a recording does not say what uses a module"});
  }
  return modules;
}

void describe_unused(const ModuleUses& uses, v1::UnusedModule& row) {
  row.set_name(valid_utf8(uses.name));
  row.set_size(uses.size);
  row.set_references(uses.references);
  for (const std::string& holder : uses.holders) row.add_holders(valid_utf8(holder));
  for (const std::string& device : uses.devices) row.add_devices(valid_utf8(device));
  for (const std::string& link : uses.links) row.add_links(valid_utf8(link));
  for (const std::string& mount : uses.mounts) row.add_mounts(valid_utf8(mount));
  if (uses.references > 0 || !uses.holders.empty() || !uses.devices.empty() ||
      !uses.links.empty() || !uses.mounts.empty()) {
    row.set_verdict("in use");
  } else {
    row.set_verdict(uses.doubt.empty() ? "no use found" : "unknown");
    row.set_reason(valid_utf8(uses.doubt));
  }
}

auto order_of_unused(const v1::UnusedModule& row) {
  return std::tuple(row.verdict() == "in use", row.verdict() == "unknown", row.name());
}

}  // namespace

v1::UnusedModulesAnswer unused_modules_view(const v1::UnusedModulesRequest& request,
                                            const QueryInput& input,
                                            const FindModuleUses& find_uses) {
  if (request.filter().user() && !request.filter().kernel()) {
    throw UsageError("cannot use --user with --unused", "modules run only in the kernel");
  }
  const RowFilter checked(request.filter());
  v1::Filter samples = request.filter();
  samples.clear_modules();
  SeenModules seen;
  v1::UnusedModulesAnswer answer;
  *answer.mutable_coverage() =
      scan_rows(input, samples, {.processes = false, .functions = false}, seen);
  refuse_blind_samples(answer.coverage());

  const auto& patterns = request.filter().modules();
  for (const ModuleUses& uses : find_uses ? find_uses() : recorded_modules(input)) {
    const auto selects = [&](const std::string& pattern) {
      return module_matches(pattern, ImageKind::module, uses.name);
    };
    if (!patterns.empty() && std::none_of(patterns.begin(), patterns.end(), selects)) continue;
    answer.set_loaded(answer.loaded() + 1);
    if (seen.contains(uses.name)) continue;
    v1::UnusedModule& row = *answer.add_rows();
    describe_unused(uses, row);
    row.set_at_most_cores(cores_of(seen.most_unnoticed().count(), answer.coverage()));
  }
  answer.set_omitted(keep_first(
      *answer.mutable_rows(), request.limit(),
      [](const auto& a, const auto& b) { return order_of_unused(a) < order_of_unused(b); }));
  return answer;
}

}  // namespace kheat
