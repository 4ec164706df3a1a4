#pragma once

#include <string>
#include <vector>

#include "client/output/source_listing.h"
#include "client/output/table.h"
#include "kheat/v1/annotate.pb.h"

// A script function's lines with their samples. Commands and screens share these.
namespace kheat {

inline bool is_script(const v1::AnnotateAnswer& answer) { return answer.has_file(); }

// The lines of the function's file. Empty if it was not found, or is plainly not the one that ran,
// as when a container has another file at the same path.
const std::vector<std::string>& script_source(const v1::AnnotateAnswer& answer, SourceFiles& files);

// One line for each of the answer's `source`.
Table script_lines_table(const v1::AnnotateAnswer& answer);

// The lines of the answer's rows, in their source if that is at hand.
std::string script_text(const v1::AnnotateAnswer& answer, SourceFiles& files);

}  // namespace kheat
