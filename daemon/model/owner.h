#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/model/catalog.h"

// The parts of the kernel that are not images: subsystems, and the built-ins of vmlinux.
namespace kheat {

inline constexpr std::size_t kSubsystemCount = static_cast<std::size_t>(Subsystem::entry) + 1;

// kUnknownName for Subsystem::unknown.
std::string_view name_of(Subsystem subsystem);
// Never Subsystem::unknown.
std::optional<Subsystem> subsystem_named(std::string_view name);

// The part of the kernel that a function belongs to.
struct Owner {
  Subsystem subsystem = Subsystem::unknown;  // unknown: it is open, or shared
  std::string_view builtin;                  // as lsmod would spell it; mostly empty
  bool shared = false;                       // a helper, whose caller pays for it

  bool operator==(const Owner&) const = default;
};

// The text of Function::owner: "filesystem", "filesystem:ext4", "shared", or empty if it is open.
std::string owner_text(const Owner& owner);
// The result points into the text. A subsystem of a later release is `other`.
Owner parse_owner(std::string_view text);

// The result points into the catalog.
inline Owner owner_of(const Catalog& catalog, FunctionId function) {
  return parse_owner(catalog.labels[catalog.functions[function].owner]);
}

}  // namespace kheat
