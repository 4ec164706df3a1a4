#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/model/window.h"

// Which recordings are of one machine. A name does not say: clones share one, and it can change.
namespace kheat {

inline constexpr const char* kUnknownHost = "unknown";

// For the origin of a new recording: "machine_id", "boot_id" and "booted", as far as they are
// known.
std::map<std::string, std::string> identity_of_this_host();

// What a recording says of its machine.
struct RecordedHost {
  std::string path;
  std::string given_name;  // the user's word, which settles it
  std::map<std::string, std::string> origin;
  std::optional<TimeRange> extent;
  bool scoped = false;
};

struct HostGroup {
  std::string name;                     // no other group has it, in any case
  std::vector<std::size_t> recordings;  // indexes, rising
};

// In order of name. Machines that share a name become "NAME@FILE". A recording that could be of
// several joins one that it overlaps in time, so that no moment can be counted twice.
std::vector<HostGroup> group_by_host(const std::vector<RecordedHost>& recordings);

}  // namespace kheat
