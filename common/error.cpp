#include "common/error.h"

#include <cctype>
#include <system_error>
#include <utility>

#include "common/text.h"

namespace kheat {

Error::Error(const std::string& what, std::string cause, std::string fix)
    : std::runtime_error(what), cause_(std::move(cause)), fix_(std::move(fix)) {}

std::string Error::describe() const {
  std::string text = "error: " + printable(what()) + "\n";
  if (!cause_.empty()) text += "cause: " + printable(cause_) + "\n";
  if (!fix_.empty()) text += "fix:   " + printable(fix_) + "\n";
  return text;
}

std::string errno_text(int code) {
  std::string text = std::generic_category().message(code);
  if (!text.empty()) text[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(text[0])));
  return text;
}

}  // namespace kheat
