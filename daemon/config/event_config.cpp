#include "daemon/config/event_config.h"

#include <fmt/format.h>

#include "common/event_names.h"
#include "common/text.h"

namespace kheat {

Measure event_named(std::string_view name) {
  const std::string usual = usual_event_name(name);
  if (looks_like_event(usual) && usual.find_first_of("*? ") == std::string::npos &&
      split_event_list(usual).size() == 1 &&
      (!names_tracepoint(usual) || split(usual, ':').size() == 2)) {
    return event_measure(usual);
  }
  std::vector<std::string> generic;
  for (const GenericEvent& event : generic_events()) generic.push_back(event.name);
  const std::vector<std::string> near = near_matches(usual, generic);
  throw UsageError(fmt::format("{} is not the name of one event", in_quotes(name)), "",
                   near.empty() ? "write it as kheat events --list does"
                                : fmt::format("did you mean {}?", near.front()));
}

void keep_event_on(const Setting& setting, const Measure& event, Config& config) {
  config.trace.events.insert(event.name);
  if (config.trace.events.size() <= kMostEvents) return;
  throw setting.error(fmt::format("there are more than {} events", kMostEvents),
                      "keep fewer on, in trace.events and in rules");
}

}  // namespace kheat
