#include "daemon/service/status/module_seconds.h"

#include <fmt/format.h>

#include <algorithm>

#include "daemon/query/engine/scan.h"
#include "daemon/server/metrics.h"

namespace kheat {
namespace {

std::string_view context_name(std::size_t number) { return name_of(static_cast<Context>(number)); }
double seconds_in(const Weight& weight) { return to_seconds(Nanos(weight.value)); }

}  // namespace

void ModuleSeconds::add(const Window& window) {
  cpus_ = window.cpus.size();
  newest_ = window.end;
  std::map<ImageId, ByContext> by_image, by_builtin;
  for (const Row& row : window.rows) {
    const auto context = static_cast<std::size_t>(row.context);
    contexts_.at(context) += row.weight;
    if (!in_kernel(row.context)) continue;
    by_image[row.charged].at(context) += row.weight;
    const Work& work = window.catalog->works[row.work];
    subsystems_.at(static_cast<std::size_t>(work.subsystem)) += Nanos(row.weight.value);
    if (work.builtin != kNone) by_builtin[work.builtin].at(context) += row.weight;
  }
  modules_.add(window, by_image);
  builtins_.add(window, by_builtin);
}

void ModuleSeconds::Series::add(const Window& window,
                                const std::map<ImageId, ByContext>& by_image) {
  for (const auto& [id, weights] : by_image) {
    Weight sum;
    for (const Weight& weight : weights) sum += weight;
    const Image& image = window.catalog->images[id];
    const bool heavy = Nanos(sum.value) * 20 >= std::max(window.covered, kSecond);
    Total& total = total_for({image.kind, image.name}, heavy, window.end);
    total.last_seen = window.end;
    for (std::size_t i = 0; i < kContextCount; ++i) total.weights.at(i) += weights.at(i);
  }
}

ModuleSeconds::Total& ModuleSeconds::Series::total_for(const ModuleName& module, bool heavy,
                                                       WallTime now) {
  if (named.size() >= kMostModules && !named.contains(module)) {
    const auto stalest = std::min_element(
        named.begin(), named.end(),
        [](const auto& a, const auto& b) { return a.second.last_seen < b.second.last_seen; });
    if (!heavy || stalest->second.last_seen == now) return other;
    named.erase(stalest);
  }
  return named[module];
}

void ModuleSeconds::Series::write(Metrics& out, double (*amount)(const Weight&)) const {
  const auto write_one = [&](const ModuleName& module, const Total& total) {
    for (std::size_t i = 0; i < kContextCount; ++i) {
      if (amount(total.weights.at(i)) == 0) continue;
      out.add(
          amount(total.weights.at(i)),
          {{"module", module.name}, {"kind", name_of(module.kind)}, {"context", context_name(i)}});
    }
  };
  for (const auto& entry : named) write_one(entry.first, entry.second);
  write_one({ImageKind::unknown, std::string(kOtherName)}, other);
}

void ModuleSeconds::report(Health& health) const {
  const WallTime last = std::max(modules_.other.last_seen, builtins_.other.last_seen);
  if (last == WallTime{} || newest_ - last > kHour) return;
  health.features.push_back(
      {"module_series", false,
       fmt::format("/metrics has series for at most {} modules, and counts other light ones as {}",
                   kMostModules, kOtherName),
       "see them all with: kheat modules"});
}

void ModuleSeconds::write(Metrics& out) const {
  out.counter("kheat_module_cpu_seconds_total",
              "Kernel CPU time, by the module or BPF program that is charged for it.");
  modules_.write(out, seconds_in);
  out.counter("kheat_module_cycles_total", "The same in cycles, where they are counted.");
  modules_.write(out, [](const Weight& weight) { return static_cast<double>(weight.cycles); });
  out.counter("kheat_builtin_cpu_seconds_total",
              "The part of vmlinux's CPU time that each built-in is charged for.");
  builtins_.write(out, seconds_in);
  out.counter("kheat_subsystem_cpu_seconds_total", "Kernel CPU time, by subsystem.");
  for (std::size_t i = 1; i < kSubsystemCount; ++i) {
    out.add(to_seconds(subsystems_.at(i)), {{"subsystem", name_of(static_cast<Subsystem>(i))}});
  }
  out.counter("kheat_cpu_seconds_total", "Busy CPU time, by context.");
  for (std::size_t i = 0; i < kContextCount; ++i) {
    out.add(to_seconds(Nanos(contexts_.at(i).value)), {{"context", context_name(i)}});
  }
  out.gauge("kheat_cpus", "CPUs that are sampled.").add(static_cast<double>(cpus_));
}

}  // namespace kheat
