#pragma once

#include "daemon/model/event.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {

inline bool is_load_or_unload(const Event& event) {
  return event.kind == EventKind::load || event.kind == EventKind::unload;
}

inline void describe_event(const Event& event, v1::EventRow& row) {
  row.set_time_unix_ns(ns_of(event.time));
  row.set_kind(std::string(name_of(event.kind)));
  row.set_name(event.name);
  if (is_load_or_unload(event)) row.set_module_kind(std::string(name_of(event.image_kind)));
  if (event.duration != 0ns) row.set_seconds(to_seconds(event.duration));
  row.mutable_details()->insert(event.details.begin(), event.details.end());
}

}  // namespace kheat
