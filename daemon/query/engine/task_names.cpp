#include "daemon/query/engine/task_names.h"

#include "daemon/query/engine/glob.h"

namespace kheat {

bool comm_matches(const std::string& glob, const std::string& name) {
  constexpr std::size_t kLongestComm = 15;
  if (glob_matches(glob, name)) return true;
  const std::string own = name.starts_with("kworker/") ? name.substr(0, name.find('+')) : name;
  // A name of just that length may have been cut.
  if (own.size() == kLongestComm && glob.starts_with(own) && own == name) return true;
  return (own != name && glob_matches(glob, own)) ||
         (own.size() > kLongestComm && glob_matches(glob, own.substr(0, kLongestComm)));
}

}  // namespace kheat
