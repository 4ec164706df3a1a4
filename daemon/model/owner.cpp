#include "daemon/model/owner.h"

#include <algorithm>
#include <array>

namespace kheat {
namespace {

constexpr std::string_view kSharedOwner = "shared";
constexpr std::array<std::string_view, kSubsystemCount> kSubsystemNames{
    kUnknownName, "other",          "memory",  "network",  "filesystem", "block",
    "scheduler",  "process",        "time",    "security", "crypto",     "interrupts",
    "tracing",    "virtualization", "drivers", "entry"};

}  // namespace

std::string_view name_of(Subsystem subsystem) {
  return kSubsystemNames.at(static_cast<std::size_t>(subsystem));
}

std::optional<Subsystem> subsystem_named(std::string_view name) {
  const auto* found = std::find(kSubsystemNames.begin() + 1, kSubsystemNames.end(), name);
  if (found == kSubsystemNames.end()) return std::nullopt;
  return static_cast<Subsystem>(found - kSubsystemNames.begin());
}

std::string owner_text(const Owner& owner) {
  if (owner.shared) return std::string(kSharedOwner);
  if (owner.subsystem == Subsystem::unknown) return {};
  std::string text(name_of(owner.subsystem));
  if (!owner.builtin.empty()) text.append(":").append(owner.builtin);
  return text;
}

Owner parse_owner(std::string_view text) {
  if (text.empty()) return {};
  if (text == kSharedOwner) return {.shared = true};
  const std::size_t colon = text.find(':');
  return {subsystem_named(text.substr(0, colon)).value_or(Subsystem::other),
          colon != std::string_view::npos ? text.substr(colon + 1) : std::string_view()};
}

}  // namespace kheat
