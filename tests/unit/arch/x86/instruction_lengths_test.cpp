#include <gtest/gtest.h>

#include <array>
#include <cstdio>
#include <string>

#include "common/text.h"
#include "daemon/isa/x86/instruction.h"

namespace kheat::isa::x86 {
namespace {

// The maths library has x87, SSE, AVX, FMA4 and AVX-512 code, and the loader most of the rest.
TEST(InstructionLayout, LengthsAreObjdumps) {
  // NOLINTNEXTLINE(cert-env33-c): the command is a constant.
  FILE* objdump = ::popen(
      "objdump -d -w -j .text /lib64/ld-linux-x86-64.so.2 "
      "/lib/x86_64-linux-gnu/libmvec.so.1 | cut -s -f2,3",
      "r");
  ASSERT_NE(objdump, nullptr);
  std::size_t count = 0;
  for (std::array<char, 1024> line{}; std::fgets(line.data(), line.size(), objdump) != nullptr;) {
    std::string bytes;
    for (const std::string_view word : split_words(split(line.data(), '\t').front())) {
      bytes += static_cast<char>(parse_integer<std::uint8_t>(word, 16).value());
    }
    if (bytes.starts_with('\x9b')) continue;  // objdump joins fwait to what follows
    const auto layout = lay_out_instruction(bytes + std::string(15, '\x90'));
    ASSERT_TRUE(layout && layout->size == bytes.size()) << line.data();
    ++count;
  }
  EXPECT_EQ(::pclose(objdump), 0);
  EXPECT_GT(count, 50'000);
}

}  // namespace
}  // namespace kheat::isa::x86
