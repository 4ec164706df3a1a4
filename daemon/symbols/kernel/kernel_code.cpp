#include "daemon/symbols/kernel/kernel_code.h"

#include <algorithm>

#include "daemon/base/log.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

// The pause between readings of kallsyms doubles while they keep being needed.
constexpr Backoff::Pace kKallsymsPace{.first = kSecond, .longest = 2 * kMinute};
constexpr Nanos kFluxAfterChange = 5 * kSecond;

}  // namespace

KernelCode::KernelCode(const KernelCodeSetup& setup)
    : modules_(map_, inventory_, memory_,
               setup.use_module_tracepoints ? std::optional(setup.control_map) : std::nullopt,
               setup.name_loaders),
      generated_(map_, inventory_, memory_, !setup.name_loaders) {}

void KernelCode::start(const Kallsyms& kallsyms, MonoTime quiet_since) {
  take(kallsyms, quiet_since);
  kallsyms_pause_.end_pause();
  if (core_) return;
  hidden_ = hidden_addresses("");
  log::warning("{}; fix: {}", hidden_.reason, hidden_.fix);
}

void KernelCode::take(const Kallsyms& kallsyms, MonoTime quiet_since) {
  ++kallsyms_reads_;
  kallsyms_bad_lines_ = kallsyms.bad_lines;
  if (kallsyms.read_from > kallsyms_pause_.until() + kKallsymsPace.longest) kallsyms_pause_ = {};
  kallsyms_pause_.fail(kallsyms.read_until, kKallsymsPace);
  if (!kallsyms.core) return;

  if (!core_) {
    core_ = kallsyms.core;
    owners_ = KernelOwners(kallsyms, memory_);
    generated_.find_programs(quiet_since);
  }
  generated_.find_trampolines(kallsyms, quiet_since);
  modules_.name_from(kallsyms);
}

void KernelCode::apply(const SideBandBatch& batch) {
  generated_.apply(batch.code);
  if (!batch.code.empty() || batch.code_lost_since) last_change_ = mono_now();
  if (!batch.code_lost_since) return;
  generated_.events_lost(*batch.code_lost_since);
  incomplete_until_ = mono_now();
}

bool KernelCode::is_in_flux(MonoTime now) const {
  return !modules_.hears_of_every_load() || now < last_change_ + kFluxAfterChange;
}

void KernelCode::catch_up() {
  modules_.catch_up();
  const bool is_incomplete = !core_ || modules_.needs_kallsyms() || generated_.needs_kallsyms();
  if (!core_) {
    FeatureState hidden = hidden_addresses("");
    if (hidden.reason != hidden_.reason) {
      hidden_ = std::move(hidden);
      modules_.addresses_revealed();
      take(read_kallsyms(modules_.needs_kallsyms()), mono_now());
    }
  } else if (is_incomplete && kallsyms_pause_.allows(mono_now())) {
    take(read_kallsyms(modules_.needs_kallsyms()), MonoTime{});
  }
  if (is_incomplete) incomplete_until_ = mono_now();
  generated_.measure_trampolines();
}

const CodeRegion* KernelCode::find(std::uint64_t address, SampleSpan span) const {
  if (!core_) return nullptr;
  if (address >= core_->start && address < core_->end) return &*core_;
  return map_.find(address, span);
}

bool KernelCode::is_unreported(std::uint64_t address, SampleSpan span) const {
  return span.first > std::max(incomplete_until_, modules_.last_started_over()) &&
         !map_.has_tenant_since(address, span.first);
}

void KernelCode::report(Health& health) const {
  health.features.push_back(core_ ? FeatureState{"kernel_symbols", true} : hidden_);
  owners_.report(health);
  modules_.report(health);
  generated_.report(health);
  hidden_callers_.report(health);
  auto& counters = health.counters;
  counters["kernel_symbols.core_functions"] = core_ ? core_->unit->symbols.size() : 0;
  counters["kernel_symbols.kallsyms_reads"] = kallsyms_reads_;
  counters["kernel_symbols.kallsyms_bad_lines"] = kallsyms_bad_lines_;
  counters["kernel_symbols.loaded_regions"] = map_.loaded_regions();
  counters["kernel_symbols.unloaded_regions"] = map_.unloaded_regions();
  counters["kernel_symbols.regions_turned_away"] = map_.regions_turned_away();
  counters["kernel_symbols.events_turned_away"] = inventory_.events_turned_away();
}

}  // namespace kheat
