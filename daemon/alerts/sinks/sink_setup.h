#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/options.h"

// What a sink needs of its host: a program, a user and files. All of these may wait for a disk or
// for the user database. The errors that they throw never quote a file's content.
namespace kheat {

inline constexpr std::string_view kSinkSearchPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The path of a sink's program.
std::string find_command(const std::string& name);

// The sink's endpoint, with the URL from its url_file if it has one.
Endpoint endpoint_of(const SinkOptions& sink);

// The key in the sink's routing_key_file.
std::string read_routing_key(const SinkOptions& sink);

// Why the sink cannot work as it is configured, each with its fix. It runs and sends nothing.
std::vector<std::string> sink_warnings(const SinkOptions& sink);

// Why a sink that may work had better have another type.
std::optional<std::string> sink_advice(const SinkOptions& sink);

}  // namespace kheat
