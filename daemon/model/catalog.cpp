#include "daemon/model/catalog.h"

#include <fmt/format.h>

#include <array>

namespace kheat {
namespace {

constexpr std::array<std::string_view, 7> kImageKindNames{"unknown",    "vmlinux", "module", "bpf",
                                                          "trampoline", "user",    "builtin"};

}  // namespace

std::string_view name_of(ImageKind kind) {
  return kImageKindNames.at(static_cast<std::size_t>(kind));
}

std::optional<ImageKind> image_kind_named(std::string_view name) {
  for (std::size_t i = 0; i < kImageKindNames.size(); ++i) {
    if (kImageKindNames[i] == name) return static_cast<ImageKind>(i);
  }
  return std::nullopt;
}

std::string Catalog::display_name(FunctionId function) const {
  const Function& entry = functions[function];
  if (!entry.name.empty()) return entry.name;
  const Image& image = images[entry.image];
  if (image.kind == ImageKind::unknown) return std::string(kUnknownName);
  return fmt::format("{}+{:#x}", image.name, entry.offset);
}

}  // namespace kheat
