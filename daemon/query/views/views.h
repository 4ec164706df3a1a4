#pragma once

#include "daemon/query/engine/source.h"
#include "kheat/v1/profile.pb.h"

// The views of profile.proto. Each ignores its request's `range`, which the source has resolved.
// Any thread.
namespace kheat {

v1::TopAnswer top_view(const v1::TopRequest& request, const Source& source);
v1::ModulesAnswer modules_view(const v1::ModulesRequest& request, const Source& source);
v1::TreeAnswer tree_view(const v1::TreeRequest& request, const Source& source);
// The same, where a tree of more than `room` nodes counts as large: see path_tree.h.
v1::TreeAnswer tree_within(const v1::TreeRequest& request, const Source& source, std::size_t room);
v1::EventsAnswer events_view(const v1::EventsRequest& request, const Source& source);

}  // namespace kheat
