#pragma once

#include "daemon/query/engine/query_input.h"
#include "kheat/v1/profile.pb.h"

// The views of profile.proto. Each ignores its request's `range`, which the input has resolved.
// Any thread.
namespace kheat {

v1::TopAnswer top_view(const v1::TopRequest& request, const QueryInput& input);
v1::ModulesAnswer modules_view(const v1::ModulesRequest& request, const QueryInput& input);
v1::TreeAnswer tree_view(const v1::TreeRequest& request, const QueryInput& input);
// The same, where a tree of more than `room` nodes counts as large: see path_tree.h.
v1::TreeAnswer tree_within(const v1::TreeRequest& request, const QueryInput& input,
                           std::size_t room);
v1::EventsAnswer events_view(const v1::EventsRequest& request, const QueryInput& input);

}  // namespace kheat
