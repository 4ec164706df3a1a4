#pragma once

#include "daemon/model/listing.h"
#include "daemon/model/locating.h"

namespace kheat::code {

// These open the files that the job's caller may read, and have them parsed in the sandbox. They
// throw Error.
Listing make_listing(const ListingJob& job);
Locations locate_sites(const LocatingJob& job);

}  // namespace kheat::code
