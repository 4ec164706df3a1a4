#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "daemon/model/listing.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/annotate.pb.h"

// The view of annotate.proto, which has `list` disassemble the function. Any thread.
namespace kheat {

// Throws Error if the name is unknown or ambiguous. Code that cannot be had is no error: the answer
// says why, and gives the samples by offset.
v1::AnnotateAnswer annotate_view(const v1::AnnotateRequest& request, const QueryInput& input,
                                 const code::ListFunction& list);

// The hottest functions whose code can be had, from one scan.
std::vector<v1::AnnotateAnswer> annotate_hottest(const QueryInput& input, const v1::Filter& filter,
                                                 const code::ListFunction& list,
                                                 std::size_t functions, std::uint32_t rows_each);

}  // namespace kheat
