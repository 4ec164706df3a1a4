#pragma once

#include <string>
#include <vector>

#include "daemon/alerts/options.h"

// What a sink needs of its host: a program, a user and files. All of these may wait for a disk or
// for the user database. The errors that they throw never quote a file's content.
namespace kheat {

inline constexpr std::string_view kSinkSearchPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The one word in a file.
std::string read_token(const std::string& path);

// The path of a sink's program.
std::string find_command(const std::string& name);

// The token in the sink's token_file; empty if it has none.
std::string read_token(const SinkOptions& sink);

// "Name: value" for each line of the sink's headers_file.
std::vector<std::string> read_headers(const SinkOptions& sink);

// The content of the sink's ca_file; empty if it has none.
std::string read_certificates(const SinkOptions& sink);

// Why the sink cannot work as it is configured, each with its fix. It runs and sends nothing.
std::vector<std::string> sink_warnings(const SinkOptions& sink);

}  // namespace kheat
