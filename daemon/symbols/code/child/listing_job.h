#pragma once

#include <string>
#include <string_view>

namespace kheat::code {

// Takes a ListingJob and gives a Listing, both as wire.h spells them. Runs in a process of the
// child's, which opens files but parses them only in the sandbox. Throws Error.
std::string run_listing_job(std::string_view job);

}  // namespace kheat::code
