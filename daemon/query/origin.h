#pragma once

#include <map>
#include <string>

#include "daemon/store/archive.h"

namespace kheat {

// Where an archive's samples were taken: "host", "kernel", "machine" and kheat's "version". Unless
// it is a recording, that is here.
std::map<std::string, std::string> origin_of(const Archive& archive);

}  // namespace kheat
