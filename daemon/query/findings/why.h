#pragma once

#include "daemon/query/engine/query_input.h"
#include "kheat/v1/why.pb.h"

namespace kheat {

// One scan of the range finds the troubles. If there are any, a second studies them, and a third
// the time before them.
v1::WhyAnswer why_view(const v1::WhyRequest& request, const QueryInput& input);

}  // namespace kheat
