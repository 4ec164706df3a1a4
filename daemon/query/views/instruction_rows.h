#pragma once

#include <cstdint>

#include "daemon/model/listing.h"
#include "daemon/query/views/function_samples.h"
#include "kheat/v1/annotate.pb.h"

// Puts samples beside instructions. Pure functions.
namespace kheat {

// Adds the rows of the answer's last version, and adds their costs to its source lines. Every
// sample is in exactly one row, whatever the listing holds. The answer's coverage must be set.
void add_instruction_rows(const BodySamples& samples, const code::Listing& listing,
                          v1::AnnotateAnswer& answer);

// Adds a script function's lines, as `source` and as the `limit` most charged `rows`.
void add_script_rows(const FunctionSamples& samples, const SourcePlace& place, std::uint32_t limit,
                     v1::AnnotateAnswer& answer);

// Sorts and merges the source lines, and keeps `limit` rows: the hottest, then the nearest to them.
void finish_instruction_rows(std::uint32_t limit, v1::AnnotateAnswer& answer);

}  // namespace kheat
