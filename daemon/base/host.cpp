#include "daemon/base/host.h"

#include <sys/utsname.h>

#include "common/text.h"

namespace kheat {

Host this_host() {
  utsname system{};
  ::uname(&system);
  return {valid_utf8(system.nodename), valid_utf8(system.release), valid_utf8(system.machine)};
}

}  // namespace kheat
