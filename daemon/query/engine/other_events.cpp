#include "daemon/query/engine/other_events.h"

#include <fmt/format.h>

#include "common/event_names.h"
#include "daemon/query/engine/bounds_met.h"

namespace kheat {
namespace {

// With fewer samples of cycles, a ratio is mostly chance.
constexpr std::uint64_t kFewestSamplesForRatio = 20;

}  // namespace

OtherEvents::OtherEvents(std::span<const v1::Filter> filters, v1::Coverage& coverage,
                         const Scan& scan)
    : first_{coverage.measure()} {
  for (const v1::Filter& other : filters.subspan(1)) {
    Counted& event = events_.emplace_back();
    const v1::Coverage its = scan(other, event.weights);
    event.name = its.measure();
    v1::EventCount& total = *coverage.add_other_events();
    total.set_name(its.measure());
    total.set_unit(its.unit());
    total.set_count(its.count());
    total.set_samples(its.samples() - its.idle() - its.lost());
    for (const v1::BoundMet& bound : its.bounds()) {
      if (bound.samples() != 0 || bound.notice().empty()) continue;
      add_bound(coverage, bound.name(), bound.setting(),
                fmt::format("{}: {}", its.measure(), bound.notice()));
    }
  }
}

std::optional<double> OtherEvents::instructions_per_cycle(std::size_t number,
                                                          const Weight& first) const {
  const auto find = [&](std::string_view plain) -> const Counted* {
    if (plain_event_name(first_.name) == plain) return &first_;
    for (const Counted& event : events_) {
      if (plain_event_name(event.name) == plain) return &event;
    }
    return nullptr;
  };
  const Counted* cycles = events_.empty() ? nullptr : find("cycles");
  const Counted* instructions = cycles != nullptr ? find("instructions") : nullptr;
  if (instructions == nullptr) {
    return std::nullopt;
  }
  const Weight spent = cycles == &first_ ? first : weight_in(*cycles, number);
  const Weight done = instructions == &first_ ? first : weight_in(*instructions, number);
  if (spent.samples < kFewestSamplesForRatio || spent.value <= 0) return std::nullopt;
  return static_cast<double>(done.value) / static_cast<double>(spent.value);
}

}  // namespace kheat
