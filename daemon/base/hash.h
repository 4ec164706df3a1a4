#pragma once

#include <cstdint>

namespace kheat {

// Hashes a sequence a word at a time. Quick, and no defence against chosen input.
constexpr std::uint64_t mix_into(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0xbf58476d1ce4e5b9;
  return hash ^ hash >> 31U;
}

}  // namespace kheat
