#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace kheat {

// What the format file of x86's kvm_exit tracepoint says. The running kernel so names its own
// exit reasons, the newest too.
struct ExitFormat {
  std::uint32_t id = 0;
  std::uint32_t reason_offset = 0;
  std::uint32_t isa_offset = 0;
  std::uint32_t vcpu_offset = 0;
  std::map<std::uint32_t, std::string> vmx_reasons;
  std::map<std::uint32_t, std::string> svm_reasons;

  // In lower case, such as "cpuid"; "reason_0x4f" for one that the file does not name.
  std::string reason(std::uint32_t isa, std::uint32_t code) const;
};

// Throws Error if a field is missing.
ExitFormat parse_exit_format(std::string_view text);

}  // namespace kheat
