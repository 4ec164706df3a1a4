#pragma once

#include "daemon/helper/protocol/messages.h"
#include "daemon/process/channel.h"

namespace kheat::user {

// Opens the file and its debug file, and has them parsed in the sandbox unless their index is
// known. Takes the request's descriptors, and leaves the reply's. Throws Error.
FileIndexed index_file(const IndexFile& request, Descriptors& descriptors);

}  // namespace kheat::user
