#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/other_events.h"
#include "daemon/query/engine/pair_index.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/stack_totals.h"
#include "daemon/query/engine/trend.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

struct ModuleCost {
  Weight self;
  Weight charged;
  WeightSum total;
  std::array<Weight, kContextCount> contexts{};
  SymbolId hottest = kNone;
  std::int64_t hottest_value = -1;
};

// Feeds the trend. Rows from before the range go only to this sink.
class ModuleTrend : public RowSink {
 public:
  ModuleTrend(NameTable& names, Trend& trend) : names_(names), trend_(trend) {}

  void enter_host(const ScannedHost& host) override { trend_.enter_host(host); }
  void enter(const Catalog& catalog) override { names_.enter(catalog); }
  void add(const WindowRows& window, std::span<const Row> rows) override {
    if (!trend_.wanted()) return;
    trend_.enter(window);
    for (const Row& row : rows) {
      if (!in_kernel(row.context)) continue;
      trend_.add(names_.module_of(row.charged), row.weight.value);
      const ImageId builtin = window.catalog->works[row.work].builtin;
      if (builtin != kNone) trend_.add(names_.module_of(builtin), row.weight.value);
    }
  }

 private:
  NameTable& names_;
  Trend& trend_;
};

class ModuleTally : public RowSink {
 public:
  ModuleTally(NameTable& names, ModuleTrend& trend) : names_(names), trend_(trend) {}

  HostSum sums_hosts(const Measure& measure) const override {
    return rates_unless_counted(measure);
  }
  void enter_host(const ScannedHost& host) override { trend_.enter_host(host); }

  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    trend_.enter(catalog);
    stacks_.enter(catalog);
    modules_.resize(catalog.images.size());
    for (ImageId id = 0; id < modules_.size(); ++id) modules_[id] = names_.module_of(id);
    builtins_ = names_.builtins_by_function();
    costs_.resize(names_.modules().size());
    totals_.resize(names_.modules().size());
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    trend_.add(window, rows);
    for (const Row& row : rows) {
      if (!in_kernel(row.context)) continue;
      const FunctionId running = catalog_->function_of(row.stack);
      costs_[modules_[catalog_->functions[running].image]].self += row.weight;
      charge(row.charged, running, row);
      if (builtins_[running] != kNone) costs_[builtins_[running]].self += row.weight;
      if (const ImageId builtin = catalog_->works[row.work].builtin) charge(builtin, running, row);
      stacks_.add(row);
      kernel_ += row.weight;
    }
  }

  void leave(const Catalog& catalog) override {
    stacks_.add_by_image(catalog, modules_, totals_);
    stacks_.add_parts(catalog, builtins_, totals_);
  }

  const Weight& kernel() const { return kernel_; }

  std::vector<ModuleCost> finish() {
    for (ModuleId id = 0; id < costs_.size(); ++id) costs_[id].total = totals_[id];
    for (const Running& running : running_) {
      ModuleCost& cost = costs_[running.payer];
      // [other] is the sum of many light functions, so it never stands for the hottest one.
      const std::int64_t value =
          names_.symbols()[running.symbol].name == kOtherName ? 0 : running.value;
      if (value <= cost.hottest_value) continue;
      cost.hottest = running.symbol;
      cost.hottest_value = value;
    }
    return std::move(costs_);
  }

 private:
  struct Running {
    ModuleId payer = kNone;
    SymbolId symbol = kNone;
    std::int64_t value = 0;
  };

  void charge(ImageId image, FunctionId running, const Row& row) {
    const ModuleId payer = modules_[image];
    costs_[payer].charged += row.weight;
    costs_[payer].contexts[static_cast<std::size_t>(row.context)] += row.weight;
    const SymbolId symbol = names_.symbol_of(running);
    std::uint32_t& index = running_index_(payer, symbol);
    if (index == 0) {
      running_.push_back({payer, symbol});
      index = static_cast<std::uint32_t>(running_.size());
    }
    running_[index - 1].value += row.weight.value;
  }

  NameTable& names_;
  ModuleTrend& trend_;
  const Catalog* catalog_ = nullptr;
  std::vector<ModuleId> modules_;   // by image
  std::vector<ModuleId> builtins_;  // by function
  StackTotals stacks_;
  std::vector<WeightSum> totals_;
  std::vector<ModuleCost> costs_;
  PairIndex running_index_;
  std::vector<Running> running_;
  Weight kernel_;
};

// Which modules are still in the kernel: the collector knows, or else a recording's events tell.
class Residents {
 public:
  explicit Residents(const QueryInput& input) : input_(input) {
    if (!input.loaded_images) return;
    for (LoadedImage& image : input.loaded_images()) {
      loaded_.emplace(image.kind, std::move(image.name));
    }
  }

  void describe(const Module& module, v1::ModuleRow& row) {
    const Key key{module.kind, module.name};
    row.set_loaded(!is_loadable(module.kind) || loaded_.contains(key));
    if (row.loaded()) return;
    if (!read_events_) read_events();
    const auto unload = unloads_.find(key);
    if (unload != unloads_.end()) {
      row.set_unloaded_unix_ns(ns_of(unload->second));
    } else {
      row.set_loaded(loaded_.empty());
    }
  }

 private:
  using Key = std::pair<ImageKind, std::string>;

  void read_events() {
    read_events_ = true;
    const WallTime end = input_.archive.extent().value_or(input_.range).to;
    for (const Event& event : input_.archive.events({input_.range.from - kSecond, end + 1ns})) {
      if (event.kind == EventKind::unload) unloads_[{event.image_kind, event.name}] = event.time;
      if (event.kind == EventKind::load) unloads_.erase({event.image_kind, event.name});
    }
  }

  const QueryInput& input_;
  std::set<Key> loaded_;
  std::map<Key, WallTime> unloads_;
  bool read_events_ = false;
};

// A module is loaded if it is on any host, and otherwise left with its last unload.
void describe_residence(const Module& module, std::vector<Residents>& hosts, v1::ModuleRow& row) {
  for (Residents& host : hosts) {
    v1::ModuleRow there;
    host.describe(module, there);
    if (there.loaded()) {
      row.set_loaded(true);
      row.clear_unloaded_unix_ns();
      return;
    }
    if (there.unloaded_unix_ns() > row.unloaded_unix_ns()) {
      row.set_unloaded_unix_ns(there.unloaded_unix_ns());
    }
  }
}

void fill_module_costs(const ModuleCost& cost, const NameTable& names, const v1::Coverage& coverage,
                       v1::ModuleRow& row) {
  row.set_self(cost.self.samples);
  row.set_charged(cost.charged.samples);
  row.set_total(cost.total.samples);
  row.set_self_cores(cores_of(cost.self.value, coverage));
  row.set_charged_cores(cores_of(cost.charged.value, coverage));
  row.set_total_cores(cores_of(cost.total.value, coverage));
  set_counts(cost.self.value, cost.total.value, coverage, row);
  if (coverage.has_count()) row.set_charged_count(cost.charged.value);
  if (const auto rate = cycles_per_second(cost.charged, coverage)) {
    row.set_charged_cycles_per_second(*rate);
  }
  for (std::size_t i = 0; i < kContextCount; ++i) {
    const Weight& weight = cost.contexts[i];
    if (weight.samples == 0) continue;
    const std::string context(name_of(static_cast<Context>(i)));
    (*row.mutable_contexts())[context] = weight.samples;
    if (coverage.has_lowest_frequency()) {
      (*row.mutable_context_cores())[context] = cores_of(weight.value, coverage);
    }
  }
  row.set_hottest_function(names.symbols()[cost.hottest].name);
  row.set_hottest_module(names.module_at(cost.hottest).name);
}

}  // namespace

v1::ModulesAnswer modules_view(const v1::ModulesRequest& request, const QueryInput& input) {
  NameTable names;
  Trend trend(input, request.trend_steps());
  ModuleTrend trend_sink(names, trend);
  ModuleTally tally(names, trend_sink);
  const Needs needs{.processes = false,
                    .functions = false,
                    .leaves = true,
                    .several_events = true,
                    .grouped_by = kByModule,
                    .step = trend.step()};
  v1::ModulesAnswer answer;
  const std::vector<v1::Filter> filters = filters_by_event(request.filter());
  *answer.mutable_coverage() = scan_rows(input, filters.front(), needs, tally);
  const bool has_contexts = measure_of(input, request.filter()).has(kByContext);
  trend.scan_before(input, filters.front(), needs, trend_sink);
  const OtherEvents others(filters, *answer.mutable_coverage(),
                           [&](const v1::Filter& one, std::vector<Weight>& weights) {
                             Trend none(input, 0);
                             ModuleTrend no_trend(names, none);
                             ModuleTally other(names, no_trend);
                             v1::Coverage coverage = scan_rows(input, one, needs, other);
                             for (const ModuleCost& cost : other.finish()) {
                               weights.push_back(cost.charged);
                             }
                             return coverage;
                           });

  const std::vector<ModuleCost> costs = tally.finish();
  std::vector<ModuleId> shown;
  for (ModuleId id = 1; id < costs.size(); ++id) {
    const bool on_kernel_stacks = names.modules()[id].kernel && !costs[id].total.empty();
    if (on_kernel_stacks || !costs[id].charged.empty()) shown.push_back(id);
  }
  std::sort(shown.begin(), shown.end(), [&](ModuleId a, ModuleId b) {
    return std::tie(costs[b].charged.value, costs[b].total.value, names.modules()[a].name) <
           std::tie(costs[a].charged.value, costs[a].total.value, names.modules()[b].name);
  });
  const auto is_part = [&](ModuleId id) { return names.modules()[id].kind == ImageKind::builtin; };
  std::vector<ModuleId> parts;
  std::ranges::copy_if(shown, std::back_inserter(parts), is_part);
  std::erase_if(shown, is_part);
  answer.set_omitted(keep_first(shown, request.limit()));
  keep_first(parts, request.limit());

  answer.set_kernel(tally.kernel().samples);
  answer.set_kernel_cores(cores_of(tally.kernel().value, answer.coverage()));
  if (trend.wanted()) answer.set_trend_seconds(to_seconds(trend.span().to - trend.span().from));
  const std::vector<QueryInput> hosts = each_host(input);
  std::vector<Residents> residents(hosts.begin(), hosts.end());
  const auto describe = [&](ModuleId id, v1::ModuleRow& row) {
    const Module& module = names.modules()[id];
    row.set_name(module.name);
    row.set_kind(std::string(name_of(module.kind)));
    describe_residence(module, residents, row);
    fill_module_costs(costs[id], names, answer.coverage(), row);
    others.describe(id, costs[id].charged, row);
    if (!has_contexts) row.clear_contexts();
    for (const float cores : trend.cores(id)) row.add_trend(cores);
  };
  for (const ModuleId id : shown) {
    v1::ModuleRow& row = *answer.add_rows();
    describe(id, row);
    if (names.modules()[id].kind != ImageKind::vmlinux) continue;
    for (const ModuleId part : parts) describe(part, *row.add_parts());
  }
  return answer;
}

}  // namespace kheat
