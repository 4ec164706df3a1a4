#pragma once

namespace kheat {

// The release, such as "0.1.0".
const char* version();

}  // namespace kheat
