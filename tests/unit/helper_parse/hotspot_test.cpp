#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <map>
#include <utility>

#include "daemon/helper/parse/runtimes/hotspot/compiled_code.h"
#include "daemon/helper/parse/runtimes/process_memory.h"

namespace kheat::user {
namespace {

using namespace std::string_literals;

std::string vm_number(std::uint32_t value, unsigned version) {
  const std::uint32_t excluded = version >= 21 ? 1 : 0;
  const std::uint32_t last = 192 - excluded;
  std::string bytes;
  for (; value >= last && bytes.size() < 4; value = (value - last) / 64) {
    bytes += static_cast<char>(192 + (value - last) % 64);
  }
  return bytes + static_cast<char>(value + excluded);
}

std::string vm_signed_number(std::int32_t value, unsigned version) {
  return vm_number(static_cast<std::uint32_t>(value < 0 ? -2 * value - 1 : 2 * value), version);
}

// "root:line;...;leaf:line"
std::string java_frames_at(const ScriptCode& code, std::uint32_t position) {
  const auto after = std::ranges::upper_bound(code.spans, position, {}, &ScriptSpan::from);
  std::string frames;
  for (std::uint32_t number = std::prev(after)->place; number != 0;) {
    const ScriptPlace& place = code.places.at(number - 1);
    frames.insert(0,
                  ";" + code.functions.at(place.function).name + ":" + std::to_string(place.line));
    number = place.caller;
  }
  return frames.substr(1);
}

// An nmethod of `root`. The line of each method's bytecode N is N + 1.
class Nmethod {
 public:
  enum Index : std::uint8_t { root = 1, left, right, deep };

  Nmethod() {
    for (const char* name : {"root", "left", "right", "deep"}) {
      info.metadata.push_back(info.metadata.size() + 1);
      JavaMethod& method = methods_[info.metadata.back()];
      method.function = {name, "A.java", 1};
      for (std::uint32_t offset = 0; offset < 10; ++offset) {
        method.lines.push_back({offset, offset + 1});
      }
    }
  }

  std::uint32_t scope(std::uint32_t caller, Index method, std::uint32_t line) {
    const auto offset = static_cast<std::uint32_t>(info.scopes.size());
    info.scopes += vm_number(caller, 21) + vm_number(method, 21) + vm_number(line, 21);
    return offset;
  }

  ScriptCode code() const {
    return compiled_code(
        info, [this](std::uint64_t address) -> const JavaMethod& { return methods_.at(address); });
  }
  std::string at(std::uint32_t position) const { return java_frames_at(code(), position); }

  DebugInfo info{.version = 21, .method = root, .scopes = "\xff"};

 private:
  std::map<std::uint64_t, JavaMethod> methods_;
};

TEST(VmStream, ReadsTheNumbersOfEachVersion) {
  EXPECT_EQ(VmStream("\0"s, 17).number(), 0U);
  EXPECT_EQ(VmStream("\xc1\x02", 17).number(), 193U + 2 * 64);
  EXPECT_EQ(VmStream("\x01", 21).number(), 0U);
  EXPECT_EQ(VmStream("\xc1\x02", 21).number(), 192U + 64);
  EXPECT_THROW(VmStream("\0"s, 21).number(), BadMemory);
  EXPECT_THROW(VmStream("\xc1", 17).number(), BadMemory);
}

RC_GTEST_PROP(JavaLines, EveryBytecodeHasTheLineThatWasWritten,
              (const std::map<std::uint16_t, std::uint16_t>& written)) {
  const unsigned version = *rc::gen::element(11U, 25U);
  std::string table;
  std::int32_t offset = 0;
  std::int32_t line = 0;
  for (const auto& [next_offset, next_line] : written) {
    const std::int32_t bytes = next_offset - std::exchange(offset, next_offset);
    const std::int32_t lines = next_line - std::exchange(line, next_line);
    if (bytes > 0 && bytes < 31 && lines >= 0 && lines < 8) {
      table += static_cast<char>(bytes * 8 + lines);
    } else {
      table += "\xff" + vm_signed_number(bytes, version) + vm_signed_number(lines, version);
    }
  }
  const JavaMethod method{{"m"}, java_lines(VmStream(table + '\0', version))};
  const ScriptCode code = interpreted_code(method);
  for (const auto& [from, number] : written) {
    RC_ASSERT(java_frames_at(code, from) == "m:" + std::to_string(number));
  }
  RC_ASSERT_THROWS_AS(java_lines(VmStream(table, version)), BadMemory);
}

TEST(JavaNames, ArePackageQualifiedAndTheSameInEveryRun) {
  EXPECT_EQ(java_function_name("java/util/Map$Entry", "<init>"), "java.util.Map$Entry.<init>");
  EXPECT_EQ(java_function_name("a/B$$Lambda+0x00007f3c01000a00", "run"), "a.B$$Lambda.run");
  EXPECT_EQ(java_function_name("Sum+0xygen", "run"), "Sum+0xygen.run");
  EXPECT_EQ(java_function_name("Größe", "\xed\xa0\xb5\xed\xb1\xa5"), "Größe.𝑥");
}

TEST(CompiledCode, ACallHasAllItsInlinedMethods) {
  Nmethod nmethod;
  const std::uint32_t outer = nmethod.scope(nmethod.scope(0, Nmethod::root, 2), Nmethod::left, 3);
  nmethod.info.points = {{100, nmethod.scope(outer, Nmethod::deep, 4)}};
  EXPECT_EQ(nmethod.at(99), "root:2;left:3;deep:4");
  EXPECT_EQ(nmethod.at(98), "root:2");
  EXPECT_EQ(nmethod.at(0), "root:1");
  EXPECT_EQ(nmethod.at(100), "root:2");
  EXPECT_EQ(nmethod.at(SCRIPT_NO_POSITION), "root:0");
}

TEST(CompiledCode, CodeBetweenCallsHasOnlyTheMethodsThatTheyShare) {
  Nmethod nmethod;
  const std::uint32_t site = nmethod.scope(0, Nmethod::root, 2);
  nmethod.info.points = {
      {100, nmethod.scope(site, Nmethod::left, 3)},
      {200, nmethod.scope(nmethod.scope(site, Nmethod::left, 5), Nmethod::deep, 1)},
      {300, nmethod.scope(site, Nmethod::right, 1)},
      {400, nmethod.scope(nmethod.scope(0, Nmethod::root, 6), Nmethod::right, 1)}};
  EXPECT_EQ(nmethod.at(150), "root:2;left:5");
  EXPECT_EQ(nmethod.at(250), "root:2");
  EXPECT_EQ(nmethod.at(350), "root:6");

  nmethod.info.points[2].is_poll = true;
  EXPECT_EQ(nmethod.at(250), "root:2;right:1");
  nmethod.info.is_complete = true;
  EXPECT_EQ(nmethod.at(150), "root:2;left:5;deep:1");
}

TEST(CompiledCode, ScopesOfAnotherMethodGiveNoName) {
  Nmethod nmethod;
  nmethod.info.points = {{100, nmethod.scope(0, Nmethod::left, 1)}};
  EXPECT_THROW(nmethod.code(), BadMemory);
}

RC_GTEST_PROP(CompiledCode, AnyScopesGiveTheMethodAsRootOrNothing, ()) {
  Nmethod nmethod;
  nmethod.info.scopes = *rc::gen::container<std::string>(rc::gen::element('\1', '\2', '\3', '\5'));
  for (int count = *rc::gen::inRange(0, 4); count > 0; --count) {
    nmethod.info.points.push_back({*rc::gen::inRange(0U, 50U), *rc::gen::inRange(0U, 20U)});
  }
  ScriptCode code;
  try {
    code = nmethod.code();
  } catch (const BadMemory&) {
    return;
  }
  RC_ASSERT(std::ranges::is_sorted(code.spans, {}, &ScriptSpan::from));
  for (const ScriptSpan& span : code.spans) {
    RC_ASSERT(java_frames_at(code, span.from).starts_with("root:"));
  }
}

}  // namespace
}  // namespace kheat::user
