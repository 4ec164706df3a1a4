#include <cstdint>
#include <cstdlib>

#include "common/error.h"
#include "tests/fuzz/entry.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const name = std::getenv("KHEAT_FUZZ_ENTRY");
  static const kheat::fuzz::Entry entry = kheat::fuzz::entries().at(name != nullptr ? name : "");
  try {
    if (size > 0) entry({reinterpret_cast<const char*>(data), size});
  } catch (const kheat::Error&) {
    return 0;
  }
  return 0;
}
