#pragma once

#include <string>
#include <string_view>

#include "daemon/helper/parse/sandboxed.h"

namespace kheat::user {

// Why these bytes are not the debug file that the clues describe; empty if they are. Two build-ids
// decide, and otherwise the link's checksum.
std::string debug_file_mismatch(std::string_view bytes, const DebugClues& clues);

FileSurvey survey_bytes(std::string_view bytes, const DebugClues* wanted);

}  // namespace kheat::user
