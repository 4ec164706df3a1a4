#pragma once

#include <string>
#include <string_view>

// The names of cgroups, from the paths that systemd and container runtimes give them.
namespace kheat {

// What people call a cgroup: its systemd unit, its container or virtual machine, or both, as in
// "lxc:web/nginx.service".
std::string cgroup_title(std::string_view path);

// Whether the glob names the cgroup or one above it: by path, by its last part, or by its title.
bool cgroup_matches(std::string_view pattern, const std::string& path);

}  // namespace kheat
