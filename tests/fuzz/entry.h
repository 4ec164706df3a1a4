#pragma once

#include <cstdlib>
#include <map>
#include <string_view>

// A fuzzer's program has several entries, and main.cpp runs the one that the script names.
namespace kheat::fuzz {

// Hands any bytes to a parser, which may refuse them with an Error and in no other way.
using Entry = void (*)(std::string_view input);

// By name. Each program defines it.
std::map<std::string_view, Entry> entries();

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace kheat::fuzz
