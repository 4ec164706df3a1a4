#pragma once

#include <string>

#include "client/cli/invocation.h"

// What commands that write a file for another tool have in common.
namespace kheat {

// --format, or else what --output ends in, or else "folded".
std::string export_format(const Invocation& invocation);

// Sends a request that a v1::ExportAnswer answers, and writes that to --output or standard output.
// What limits the answer goes to standard error. Returns the exit status.
int save_export(Invocation& invocation, const Message& request);

}  // namespace kheat
