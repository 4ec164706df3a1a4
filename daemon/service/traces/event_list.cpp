#include "daemon/service/traces/event_list.h"

#include "common/glob.h"
#include "common/text.h"
#include "daemon/kernel/events/host_events.h"
#include "daemon/query/engine/measures.h"
#include "daemon/service/traces/traces.h"

namespace kheat {

v1::EventListAnswer list_events(const v1::EventListRequest& request, RunningDaemon& daemon) {
  HostEvents host;
  if (daemon.collector() != nullptr) {
    host = list_host_events();
  } else {
    const QueryInput all{daemon.archive(), daemon.archive().extent().value_or(TimeRange{})};
    for (const std::string& name : events_in(all)) host.events.push_back({name, "recorded"});
  }
  const std::string pattern = lower_case(request.pattern());
  const std::set<std::string> on = daemon.traces().events_that_are_on();
  v1::EventListAnswer answer;
  for (const auto& [name, kind] : host.events) {
    const std::string lower = lower_case(name);
    if (kind != pattern && lower.find(pattern) == std::string::npos &&
        !glob_matches(pattern, lower)) {
      continue;
    }
    v1::EventListRow& row = *answer.add_rows();
    row.set_name(name);
    row.set_kind(std::string(kind));
    row.set_on(on.contains(name));
  }
  for (const std::string& notice : host.notices) answer.add_notices(notice);
  return answer;
}

}  // namespace kheat
