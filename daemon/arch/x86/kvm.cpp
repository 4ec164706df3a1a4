#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "bpf/arch/x86/kvm.h"
#include "common/error.h"
#include "common/text.h"
#include "daemon/arch/arch.h"

namespace kheat::arch {
namespace {

constexpr std::array<std::string_view, 2> kVendorModules{"kvm_intel", "kvm_amd"};

constexpr std::uint32_t kVmxReasonBits = 0xffff;
constexpr std::uint32_t kVmxFailedEntry = 0x80000000;

// What follows `opening`, up to `closing` or the end. Empty if there is no `opening`.
std::string_view text_between(std::string_view text, std::string_view opening,
                              std::string_view closing) {
  const std::size_t start = text.find(opening);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + opening.size());
  return text.substr(0, text.find(closing));
}

std::uint32_t offset_of_field(std::string_view text, std::string_view name) {
  const std::string_view line = text_between(text, fmt::format(" {};", name), "\n");
  const auto offset = parse_integer<std::uint16_t>(text_between(line, "offset:", ";"));
  const auto size = parse_integer<std::uint32_t>(text_between(line, "size:", ";"));
  // The low half of a wider field comes first.
  if (offset && size >= sizeof(std::uint32_t)) return *offset;
  throw Error("cannot trace VM exits", fmt::format("this kernel's kvm_exit has no {}", name),
              "use Linux 5.10 or later on x86-64");
}

// The kernel prints its macros as they expand: "12", "0x040 + 14", "-1" or "-1ull".
std::optional<std::uint32_t> value_of_sum(std::string_view text) {
  std::uint32_t sum = 0;
  for (std::string_view term : split(text, '+')) {
    const std::size_t start = term.find_first_not_of(" (");
    if (start == std::string_view::npos) return std::nullopt;
    term = term.substr(start, term.find_last_not_of(" )uUlL") + 1 - start);
    const auto value = term.starts_with("0x") ? parse_integer<std::int64_t>(term.substr(2), 16)
                                              : parse_integer<std::int64_t>(term);
    if (!value) return std::nullopt;
    sum += static_cast<std::uint32_t>(*value);
  }
  return sum;
}

// Reads the `{ value, "name" }` pairs of one __print_symbolic, and removes them from `text`.
std::map<std::uint32_t, std::string> take_reason_table(std::string_view& text) {
  constexpr std::string_view kOpening = "__print_symbolic(";
  text.remove_prefix(std::min(text.find(kOpening), text.size()));
  const std::string_view table = text_between(text, kOpening, "__print_");
  text.remove_prefix(std::min(kOpening.size() + table.size(), text.size()));

  std::map<std::uint32_t, std::string> reasons;
  for (const std::string_view pair : split(table, '{')) {
    const auto value = value_of_sum(pair.substr(0, pair.find(',')));
    std::string name = lower_case(text_between(pair, "\"", "\""));
    std::replace(name.begin(), name.end(), ' ', '_');
    // As SVM calls it, so that one name finds port I/O on any host.
    if (name == "io_instruction") name = "io";
    if (value && !name.empty()) reasons.emplace(*value, std::move(name));
  }
  return reasons;
}

}  // namespace

constexpr KvmNames kKvm{.modules = kVendorModules,
                        .guest_state_load = "kvm_fpu",
                        .port_access = "kvm_pio",
                        .doorbell = "kvm_fast_mmio"};

std::string ExitFormat::reason(std::uint32_t isa, std::uint32_t code) const {
  const bool vmx = isa == ISA_VMX;
  const auto& names = reasons.at(vmx ? ISA_VMX : ISA_SVM);
  const std::uint32_t basic = vmx ? code & kVmxReasonBits : code;
  const auto found = names.find(basic);
  const std::string name =
      found != names.end() ? found->second : fmt::format("reason_{:#x}", basic);
  return vmx && (code & kVmxFailedEntry) != 0 ? "failed_entry_" + name : name;
}

ExitFormat parse_exit_format(std::string_view text) {
  ExitFormat format{
      .id = parse_integer<std::uint32_t>(text_between(text, "ID: ", "\n")).value_or(0),
      .reason_offset = offset_of_field(text, "exit_reason"),
      .isa_offset = offset_of_field(text, "isa"),
      .vcpu_offset = offset_of_field(text, "vcpu_id")};
  format.reasons[ISA_VMX] = take_reason_table(text);
  format.reasons[ISA_SVM] = take_reason_table(text);
  return format;
}

}  // namespace kheat::arch
