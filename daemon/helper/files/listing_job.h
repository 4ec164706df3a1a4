#pragma once

#include "daemon/model/listing.h"

namespace kheat::code {

// Opens the files that the job's caller may read, and has them parsed in the sandbox. Throws Error.
Listing make_listing(const ListingJob& job);

}  // namespace kheat::code
