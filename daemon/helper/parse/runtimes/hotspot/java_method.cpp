#include "daemon/helper/parse/runtimes/hotspot/java_method.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <map>

#include "common/text.h"
#include "daemon/helper/parse/runtimes/process_memory.h"

namespace kheat::user {
namespace {

// A byte from this value on is followed by another, which counts 64 times as much.
constexpr std::uint32_t kFirstContinuingByte = 192;
constexpr std::uint8_t kLongLineStep = 0xff;

// A class file writes a character beyond 16 bits as two surrogates of three bytes each.
std::string from_modified_utf8(std::string_view text) {
  std::string result;
  const auto bits = [&](std::size_t at) { return static_cast<std::uint8_t>(text[at]) + 0U; };
  while (!text.empty()) {
    if (text.size() < 6 || bits(0) != 0xed || bits(1) >> 4U != 0xa || bits(3) != 0xed ||
        bits(4) >> 4U != 0xb) {
      result += text.front();
      text.remove_prefix(1);
      continue;
    }
    const auto unit = [&](std::size_t at) {
      return static_cast<char16_t>(0xd000U | (bits(at + 1) & 63U) << 6U | (bits(at + 2) & 63U));
    };
    result += boost::locale::conv::utf_to_utf<char>(std::u16string{unit(0), unit(3)});
    text.remove_prefix(6);
  }
  return valid_utf8(result);
}

}  // namespace

std::uint8_t VmStream::byte() {
  expect_in_memory(!bytes_.empty(), "a stream ends too early");
  const auto value = static_cast<std::uint8_t>(bytes_.front());
  bytes_.remove_prefix(1);
  return value;
}

std::uint32_t VmStream::number() {
  std::uint32_t sum = 0;
  for (unsigned shift = 0; shift <= 24; shift += 6) {
    const std::uint32_t value = byte();
    expect_in_memory(value >= excluded_, "a number has a byte that none has");
    sum += (value - excluded_) << shift;
    if (value < kFirstContinuingByte) break;
  }
  return sum;
}

std::int32_t VmStream::signed_number() {
  const std::uint32_t value = number();
  return static_cast<std::int32_t>(value >> 1U ^ (0 - (value & 1U)));
}

std::vector<JavaLine> java_lines(VmStream table) {
  std::vector<JavaLine> lines;
  JavaLine at;
  while (const std::uint8_t step = table.byte()) {
    const bool is_long = step == kLongLineStep;
    at.from += is_long ? static_cast<std::uint32_t>(table.signed_number()) : step / 8U;
    at.line += is_long ? static_cast<std::uint32_t>(table.signed_number()) : step % 8U;
    expect_in_memory(at.from <= 0xffff && at.line <= 0xffff, "a line is out of range");
    lines.push_back(at);
  }
  std::ranges::stable_sort(lines, {}, &JavaLine::from);
  return lines;
}

std::string java_function_name(std::string_view holder, std::string_view method) {
  const std::size_t address = holder.rfind("+0x");
  if (address != std::string_view::npos &&
      holder.find_first_not_of("0123456789abcdef", address + 3) == std::string_view::npos) {
    holder = holder.substr(0, address);
  }
  std::string name(holder);
  std::ranges::replace(name, '/', '.');
  return from_modified_utf8(name.append(".").append(method));
}

std::uint32_t JavaMethod::line_at(std::uint32_t offset) const {
  const auto after = std::ranges::upper_bound(lines, offset, {}, &JavaLine::from);
  return after == lines.begin() ? 0 : std::prev(after)->line;
}

std::uint32_t JavaMethod::only_line() const {
  const auto is_first = [&](const JavaLine& entry) { return entry.line == function.first_line; };
  return std::ranges::all_of(lines, is_first) ? function.first_line : 0;
}

ScriptCode interpreted_code(const JavaMethod& method) {
  ScriptCode code;
  code.functions.push_back(method.function);
  std::map<std::uint32_t, std::uint32_t> places;  // by line
  const auto add = [&](std::uint32_t from) {
    const std::uint32_t line = method.line_at(from);
    const auto [place, is_new] = places.emplace(line, code.places.size() + 1);
    if (is_new) code.places.push_back({0, line, 0});
    if (code.spans.empty() || code.spans.back().place != place->second) {
      code.spans.push_back({from, place->second});
    }
  };
  add(0);
  for (const JavaLine& entry : method.lines) add(entry.from);
  return code;
}

}  // namespace kheat::user
