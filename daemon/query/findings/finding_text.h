#pragma once

#include "daemon/query/findings/trouble_record.h"

namespace kheat {

// Puts what is known about a trouble into an answer's words and figures.
v1::Finding describe_trouble(const TroubleRecord& record, const QueryInput& input,
                             const v1::Filter& filter);

}  // namespace kheat
