#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "daemon/query/source.h"
#include "daemon/symbols/code/listing.h"
#include "kheat/v1/annotate.pb.h"

// The view of annotate.proto. Each call starts a child process, and waits for it. Any thread.
namespace kheat {

// Throws Error if the name is unknown or ambiguous. Code that cannot be had is no error: the answer
// says why, and gives the samples by offset.
v1::AnnotateAnswer annotate_view(const v1::AnnotateRequest& request, const Source& source,
                                 const code::Caller& caller);

// The same, with something else in place of the child.
using ListFunction = std::function<code::Listing(code::ListingJob)>;
v1::AnnotateAnswer annotate_with(const v1::AnnotateRequest& request, const Source& source,
                                 const ListFunction& list);

// The hottest functions whose code can be had, from one scan. It reads only files that everyone
// may read, since reports are passed on.
std::vector<v1::AnnotateAnswer> annotate_hottest(const Source& source, const v1::Filter& filter,
                                                 std::size_t functions, std::uint32_t rows_each);

}  // namespace kheat
