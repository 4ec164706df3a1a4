// Decodes the tables by which V8 finds its way from code back to source. Each function throws
// BadMemory if its table is damaged.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/helper/parse/runtimes/v8/v8.h"

namespace kheat::user::v8 {

struct SourcePosition {
  std::int32_t position = -1;  // in the script; -1 if it is not known
  std::int32_t inlining = -1;  // an index of the code's inlined calls; -1 in its own function

  static SourcePosition unpack(std::uint64_t bits);
  bool operator==(const SourcePosition&) const = default;
};

// It holds from this offset in bytecode or machine code, up to the next entry.
struct PositionEntry {
  std::int64_t offset = 0;
  SourcePosition source;

  bool operator==(const PositionEntry&) const = default;
};

std::vector<PositionEntry> source_positions(std::string_view table);

// Baseline code for the bytecode at this offset starts at `code`.
struct BaselineEntry {
  std::uint32_t code = 0;
  std::uint32_t bytecode = 0;

  bool operator==(const BaselineEntry&) const = default;
};

// `sizes` has three rows: see Build::bytecode_sizes.
std::vector<BaselineEntry> baseline_offsets(std::string_view table, std::string_view bytecode,
                                            std::span<const std::uint8_t> sizes);

// A call in Maglev's code. V8 points its return address at `trampoline` when it discards the code.
struct MaglevCall {
  std::uint32_t returns_to = 0;
  std::uint32_t trampoline = 0;
  std::uint32_t deoptimization = 0;  // an index

  bool operator==(const MaglevCall&) const = default;
};

std::vector<MaglevCall> maglev_calls(std::string_view safepoints, const TranslationFormat& format);

struct TranslatedFrame {
  std::int32_t bytecode_offset = 0;
  std::int32_t literal = 0;  // the index of its function

  bool operator==(const TranslatedFrame&) const = default;
};

// The functions that the record at `start` says are running, outermost first.
std::vector<TranslatedFrame> translated_frames(std::string_view records, std::uint32_t start,
                                               const TranslationFormat& format);

}  // namespace kheat::user::v8
