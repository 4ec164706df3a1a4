#include "common/version.h"

namespace kheat {

const char* version() { return KHEAT_VERSION; }

}  // namespace kheat
