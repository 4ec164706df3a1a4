#pragma once

#include <string_view>

#include "daemon/helper/parse/sandboxed.h"
#include "daemon/model/kept_code.h"
#include "daemon/model/listing.h"

// A user function's bytes, from its file. These run in the sandbox, and throw Error.
namespace kheat::code {

// The clues for finding the file's debug file. Throws unless the file is the one that was sampled,
// as far as its content can tell.
user::DebugClues check_user_file(std::string_view file, const ListingJob& job);

// `debug_file` adds names, and may be empty.
KeptCode read_user_function(std::string_view file, std::string_view debug_file,
                            const ListingJob& job);

}  // namespace kheat::code
