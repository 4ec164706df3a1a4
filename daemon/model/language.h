#pragma once

#include <array>
#include <string_view>

#include "daemon/model/catalog.h"

namespace kheat {

inline constexpr std::array kScriptLanguages{Language::python, Language::java,
                                             Language::javascript};

// As in the configuration and in JSON. Empty for native code, and for a later release's language.
constexpr std::string_view name_of(Language language) {
  if (language == Language::python) return "python";
  if (language == Language::java) return "java";
  return language == Language::javascript ? "javascript" : "";
}

}  // namespace kheat
