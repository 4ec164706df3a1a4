#pragma once

#include "client/cli/invocation.h"
#include "common/unique_fd.h"

namespace kheat {

namespace v1 {
class DiffRequest;
}

// Fills in the two sides from the options of `kheat diff`, and has the invocation read the files
// that they name. A range of the service that is compared with a file is saved in `borrowed`.
void set_sides(Invocation& invocation, v1::DiffRequest& request, UniqueFd& borrowed);

}  // namespace kheat
