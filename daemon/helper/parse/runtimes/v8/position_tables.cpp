#include "daemon/helper/parse/runtimes/v8/position_tables.h"

#include <array>

#include "daemon/base/byte_reader.h"

namespace kheat::user::v8 {
namespace {

constexpr std::uint8_t kPrefixBytecodes = 2;
constexpr std::size_t kSafepointHeaderBytes = 16;
// The first opcodes begin the frame of a JavaScript function, and the very first that of a
// script's.
constexpr unsigned kJavaScriptOpcodes = 4;
constexpr unsigned kInterpretedOpcodes = 2;

std::uint64_t zigzag(std::uint64_t bits) { return bits >> 1U ^ -(bits & 1U); }

std::int32_t sign_and_magnitude(std::uint64_t bits) {
  const auto magnitude = static_cast<std::int32_t>(bits >> 1U & 0x7fffffffU);
  return (bits & 1U) != 0 ? -magnitude : magnitude;
}

std::uint32_t little_endian(ByteReader& table, unsigned size) {
  std::uint64_t value = 0;
  for (unsigned i = 0; i < size; ++i) value |= std::uint64_t{table.read<std::uint8_t>()} << (8 * i);
  return static_cast<std::uint32_t>(value);
}

struct Operation {
  unsigned opcode = 0;
  std::array<std::uint64_t, 3> operands{};  // the first few
};

// A record can repeat runs of operations from an earlier one, at the same place in that.
class RecordReader {
 public:
  RecordReader(std::string_view records, std::uint32_t start, const TranslationFormat& format)
      : counts_(format.operand_counts), own_(records, start), earlier_({}) {
    begin_ = take(own_);
    expect_in_memory(begin_.opcode - format.first_begin < 2 && begin_.operands[0] <= start,
                     "a record of inlined frames has no start");
    earlier_ = ByteReader(records, start - begin_.operands[0]);
  }

  std::int32_t javascript_frames() const { return sign_and_magnitude(begin_.operands[2]); }

  Operation next() {
    if (repeats_ == 0) {
      const Operation own = take(own_);
      const std::size_t repeat = counts_.size() - 1;
      if (own.opcode < repeat) {
        ++passed_;
        return own;
      }
      repeats_ = own.opcode == repeat ? own.operands[0] : own.opcode - counts_.size();
      for (; passed_ > 0; --passed_) take(earlier_);
    }
    --repeats_;
    return take(earlier_);
  }

 private:
  Operation take(ByteReader& from) const {
    Operation taken{from.read<std::uint8_t>()};
    const int count = taken.opcode < counts_.size() ? counts_[taken.opcode] - '0' : 0;
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
      const std::uint64_t operand = from.uleb();
      if (i < taken.operands.size()) taken.operands.at(i) = operand;
    }
    expect_in_memory(from.sound(), "a record of inlined frames is cut short");
    return taken;
  }

  std::string_view counts_;
  ByteReader own_;
  ByteReader earlier_;
  Operation begin_;
  std::uint64_t repeats_ = 0;
  std::uint64_t passed_ = 1;  // operations that `earlier_` lags by
};

}  // namespace

SourcePosition SourcePosition::unpack(std::uint64_t bits) {
  const bool is_in_cpp = (bits & 1U) != 0;
  return {is_in_cpp ? -1 : static_cast<std::int32_t>(bits >> 1U & 0x3fffffffU) - 1,
          static_cast<std::int32_t>(bits >> 31U & 0xffffU) - 1};
}

std::vector<PositionEntry> source_positions(std::string_view table) {
  std::vector<PositionEntry> entries;
  std::int64_t offset = -1;
  std::uint64_t source = 0;
  for (ByteReader rest(table); !rest.done();) {
    // The sign tells a statement from an expression.
    offset += static_cast<std::uint32_t>(rest.uleb() >> 1U);
    source += zigzag(rest.uleb());
    expect_in_memory(rest.sound(), "a table of positions is cut short");
    entries.push_back({offset, SourcePosition::unpack(source)});
  }
  return entries;
}

std::vector<BaselineEntry> baseline_offsets(std::string_view table, std::string_view bytecode,
                                            std::span<const std::uint8_t> sizes) {
  const std::size_t row_size = sizes.size() / 3;
  std::vector<BaselineEntry> entries;
  // The table has the size of the prologue, and then that of each bytecode's instructions.
  ByteReader steps(table);
  auto code = static_cast<std::uint32_t>(steps.uleb());
  for (ByteReader rest(bytecode); !rest.done();) {
    entries.push_back({code, static_cast<std::uint32_t>(bytecode.size() - rest.rest().size())});
    code += static_cast<std::uint32_t>(steps.uleb());
    std::size_t opcode = rest.read<std::uint8_t>();
    const std::size_t row = opcode < kPrefixBytecodes ? opcode + 1 : 0;
    if (row != 0) opcode = rest.read<std::uint8_t>();
    expect_in_memory(opcode < row_size, "a bytecode is not known");
    rest.skip(sizes[row * row_size + opcode] - 1U);
    expect_in_memory(rest.sound() && steps.sound(), "baseline code does not match its bytecode");
  }
  expect_in_memory(steps.done(), "baseline code does not match its bytecode");
  return entries;
}

std::vector<MaglevCall> maglev_calls(std::string_view safepoints, const TranslationFormat& format) {
  ByteReader header(safepoints, format.safepoint_count);
  const auto count = header.read<std::uint32_t>();
  const auto sizes = header.read<std::uint32_t>();
  const unsigned register_bytes = sizes >> 1U & 7U;
  const unsigned offset_bytes = sizes >> 4U & 7U;
  const unsigned index_bytes = sizes >> 7U & 7U;
  std::vector<MaglevCall> calls;
  if ((sizes & 1U) == 0) return calls;
  ByteReader rest(safepoints, kSafepointHeaderBytes);
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::uint32_t returns_to = little_endian(rest, offset_bytes);
    const std::uint32_t index = little_endian(rest, index_bytes);
    const std::uint32_t trampoline = little_endian(rest, offset_bytes);
    rest.skip(1 + register_bytes);
    expect_in_memory(rest.sound(), "a table of safepoints is cut short");
    if (index != 0) calls.push_back({returns_to, trampoline - 1, index - 1});
  }
  return calls;
}

std::vector<TranslatedFrame> translated_frames(std::string_view records, std::uint32_t start,
                                               const TranslationFormat& format) {
  RecordReader record(records, start, format);
  std::vector<TranslatedFrame> frames;
  for (std::int32_t left = record.javascript_frames(); left > 0;) {
    const Operation operation = record.next();
    if (operation.opcode < kJavaScriptOpcodes) --left;
    if (operation.opcode >= kInterpretedOpcodes) continue;
    frames.push_back(
        {sign_and_magnitude(operation.operands[0]), sign_and_magnitude(operation.operands[1])});
  }
  return frames;
}

}  // namespace kheat::user::v8
