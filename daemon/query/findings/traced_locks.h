#pragma once

#include "daemon/query/findings/trouble_record.h"

namespace kheat {

// Where lock waits were traced during a finding of contention, names the lock, its caller and its
// holder from those. Returns the caller, or nothing if they were not, or saw too little.
std::optional<std::string> add_traced_locks(const TroubleRecord& record, const QueryInput& input,
                                            const v1::Filter& filter, v1::Finding& finding);

}  // namespace kheat
