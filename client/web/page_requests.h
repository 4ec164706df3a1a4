#pragma once

#include <string>

#include "http/message.h"
#include "kheat/v1/page.pb.h"

// Between the page of `kheat web` and the command line's options. web/browse/requests.js is the
// other side.
namespace kheat {

class Invocation;

// What to ask the daemon for one part of the page. Throws UsageError.
v1::PageRequest page_request(const std::string& part, const HttpRequest& request);

// JSON that lists the options which choose a measure or filter, as --help describes them.
std::string page_options_json();

// The end of an address that opens on the invocation's range, measure and filters. It is empty, or
// starts with "#". Throws UsageError.
std::string opening_fragment(const Invocation& invocation);

}  // namespace kheat
