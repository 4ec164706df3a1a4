#include "daemon/symbols/kernel/kernel_symbols.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace kheat {
namespace {

TEST(KernelSymbols, RustNamesAreDemangled) {
  KernelSymbols symbols;
  symbols.add(0, 16, "_RNvCs1234_4shop5count");
  symbols.add(16, 16, "_Rubbish");
  symbols.finish(32);
  EXPECT_EQ(symbols.find(0), (KernelFunction{"shop::count", 0, 16}));
  EXPECT_EQ(symbols.find(16), (KernelFunction{"_Rubbish", 16, 16}));
}

RC_GTEST_PROP(KernelSymbols, EveryByteHasTheFunctionThatCoversItOrFollowsItsPadding, ()) {
  const auto length = [](std::uint32_t least) { return *rc::gen::inRange(least, 40U); };
  KernelSymbols symbols;
  std::vector<std::optional<std::uint32_t>> function_at;
  for (int count = *rc::gen::inRange(0, 60); count > 0; --count) {
    function_at.resize(function_at.size() + length(0) * length(0));
    const auto padding = static_cast<std::uint32_t>(function_at.size());
    const std::uint32_t start = padding + length(0);
    const std::uint32_t size = length(1);
    symbols.add(padding, start - padding, "__cfi_function");
    symbols.add(start, size, "function");
    function_at.resize(start + size, start);
  }
  symbols.finish(static_cast<std::uint32_t>(function_at.size()));
  function_at.resize(function_at.size() + 100);
  for (std::uint32_t offset = 0; offset < function_at.size(); ++offset) {
    const auto found = symbols.find(offset);
    RC_ASSERT((found ? std::optional(found->offset) : std::nullopt) == function_at[offset]);
  }
  RC_ASSERT(!symbols.find(0xffffffff));
}

}  // namespace
}  // namespace kheat
