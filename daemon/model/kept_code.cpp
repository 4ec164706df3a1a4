#include "daemon/model/kept_code.h"

#include <fmt/format.h>

namespace kheat::code {

std::string place_name(std::string_view function, std::uint64_t offset) {
  return offset == 0 ? std::string(function) : fmt::format("{}+{:#x}", function, offset);
}

}  // namespace kheat::code
