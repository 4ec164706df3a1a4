#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kheat::user {

// A C++ or Rust name as its source spells it, without parameters or hash. Any other name, and one
// that is damaged, comes back as it is. A short mangled name can expand almost without limit, so
// demangling stops soon after `enough` bytes.
std::string demangle(std::string_view name, std::size_t enough);

}  // namespace kheat::user
