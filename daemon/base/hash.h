#pragma once

#include <cstdint>

namespace kheat {

// Hashes a sequence a word at a time. Quick, and no defence against chosen input.
constexpr std::uint64_t mix_into(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0xbf58476d1ce4e5b9;
  return hash ^ hash >> 31U;
}

// The same for a few words, with a last round that lets every bit of them reach every bit of the
// hash.
template <typename... Words>
constexpr std::uint64_t hash_words(Words... words) {
  std::uint64_t hash = 0;
  ((hash = mix_into(hash, static_cast<std::uint64_t>(words))), ...);
  return mix_into(hash, 0);
}

// Two ids as one word.
constexpr std::uint64_t id_pair(std::uint32_t first, std::uint32_t second) {
  return std::uint64_t{first} << 32U | second;
}

}  // namespace kheat
