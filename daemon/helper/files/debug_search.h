#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "daemon/model/listing.h"

// Where debug files lie on this machine, and which package would bring one.
namespace kheat::code {

// Lists more folders to search, with colons between.
inline constexpr const char* kDebugPathVariable = "KHEAT_DEBUG_PATH";

// Gives `take` each path that may be the debug file of the job's image, the cheapest to find first,
// until it returns true. The paths need not exist, and none is verified.
void search_debug_files(const ListingJob& job, const std::function<bool(const std::string&)>& take);

// The path without the ending of a module's compression.
std::string_view without_packing(std::string_view path);

// What to do to get source lines for the job's image, as a sentence.
std::string debug_file_advice(const ListingJob& job);

}  // namespace kheat::code
