#pragma once

#include <cstddef>
#include <cstdint>

#include "common/time.h"

// What one block may hold. Readers check each before they allocate; writers stay within them.
// They are part of the format: see docs/formats.md.
namespace kheat::limits {

inline constexpr std::size_t kPayloadBytes = 32U << 20U;  // packed, and also unpacked
inline constexpr std::size_t kColumns = 256;
inline constexpr std::size_t kLongestText = 16U << 10U;

inline constexpr std::size_t kImages = 1U << 17U;
inline constexpr std::size_t kFunctions = 1U << 19U;
inline constexpr std::size_t kFrames = 1U << 21U;
inline constexpr std::size_t kStackNodes = 1U << 22U;
inline constexpr std::size_t kStackDepth = 1024;
inline constexpr std::size_t kThreads = 1U << 19U;
inline constexpr std::size_t kLabels = 1U << 19U;
inline constexpr std::size_t kWorks = 1U << 19U;

inline constexpr std::size_t kWindows = 1024;
inline constexpr std::size_t kRows = 1U << 20U;
inline constexpr std::size_t kTallies = 1U << 18U;
inline constexpr std::size_t kTablesPerWindow = 256;
inline constexpr std::size_t kTableRows = 1U << 18U;
inline constexpr std::size_t kBuckets = 1U << 22U;
inline constexpr std::size_t kFacts = 1U << 19U;

inline constexpr std::size_t kEvents = 1U << 16U;  // or loaded images
inline constexpr std::size_t kDetails = 1U << 19U;

// Of all the lengths of time in a block together, so that sums cannot overflow.
inline constexpr std::uint64_t kTotalTime = std::uint64_t{1} << 62U;
// Early in the year 2255.
inline constexpr WallTime kLatestTime = wall_from_ns(9'000'000'000'000'000'000);

}  // namespace kheat::limits
