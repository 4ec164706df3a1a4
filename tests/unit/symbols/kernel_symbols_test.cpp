#include "daemon/symbols/kernel/kernel_symbols.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace kheat
