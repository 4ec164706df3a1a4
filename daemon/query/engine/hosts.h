#pragma once

#include <string>
#include <vector>

#include "daemon/query/engine/query_input.h"

// Choosing among the hosts of an input.
namespace kheat {

namespace v1 {
class Filter;
}

// The input of the hosts that the filter selects, less those without data in the range. A range
// that is all of the archive becomes all of theirs. Throws UsageError for a glob that matches none.
QueryInput on_hosts(const QueryInput& input, const v1::Filter& filter);

// Only throws as on_hosts() would: for a request that is about to wait.
inline void check_hosts(const Archive& archive, const v1::Filter& filter) {
  on_hosts({archive}, filter);
}

// Each host's own input, in order of name. If there is only one, that is the input itself.
std::vector<QueryInput> each_host(const QueryInput& input);

inline bool has_several_hosts(const QueryInput& input) { return !input.archive.hosts().empty(); }

// The name of an input's only host.
std::string host_of(const QueryInput& input);

}  // namespace kheat
