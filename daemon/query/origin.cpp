#include "daemon/query/origin.h"

#include <sys/utsname.h>

#include "common/text.h"
#include "common/version.h"

namespace kheat {

std::map<std::string, std::string> origin_of(const Archive& archive) {
  std::map<std::string, std::string> recorded = archive.origin();
  if (!recorded.empty()) return recorded;
  utsname here{};
  ::uname(&here);
  return {{"host", valid_utf8(here.nodename)},
          {"kernel", valid_utf8(here.release)},
          {"machine", valid_utf8(here.machine)},
          {"version", version()}};
}

}  // namespace kheat
