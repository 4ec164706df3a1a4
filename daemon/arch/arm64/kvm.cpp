#include <fmt/format.h>

#include "common/error.h"
#include "daemon/arch/arch.h"

namespace kheat::arch {

constexpr KvmNames kKvm{
    .why_not_traced = "kheat follows KVM on x86-64 only, and arm64's KVM has other tracepoints"};

std::string ExitFormat::reason(std::uint32_t /*isa*/, std::uint32_t code) const {
  return fmt::format("reason_{:#x}", code);
}

ExitFormat parse_exit_format(std::string_view /*text*/) {
  throw Error("cannot trace VM exits", std::string(kKvm.why_not_traced));
}

}  // namespace kheat::arch
