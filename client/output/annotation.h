#pragma once

#include <string>

#include "client/output/table.h"
#include "kheat/v1/annotate.pb.h"

// A function's instructions with their samples. Commands and screens share these.
namespace kheat {

// "crc32_le in vmlinux: 98.2%, 972 samples".
std::string annotation_title(const v1::AnnotateAnswer& answer);

// One line for each row of the answer.
Table instructions_table(const v1::AnnotateAnswer& answer);

// The hottest instructions, and then each version's listing with its gaps marked.
std::string instructions_text(const v1::AnnotateAnswer& answer);

// What is missing and how to get it, in wrapped lines. Empty if nothing is.
std::string annotation_notes(const v1::AnnotateAnswer& answer);

// A part of the function's own time, as a percentage. Empty for none.
std::string share_of_function(double cores, const v1::AnnotateAnswer& answer);

// "Version 1 of 2, at 0x1130 of build 0123456789ab: 40 samples".
std::string version_title(const v1::AnnotateAnswer& answer, int index);

}  // namespace kheat
