#include "daemon/model/catalog.h"

#include <fmt/core.h>

#include <array>

namespace kheat {
namespace {

constexpr std::array<std::string_view, 6> kImageKindNames{"unknown", "vmlinux",    "module",
                                                          "bpf",     "trampoline", "user"};

template <typename Entry>
std::size_t table_bytes(const std::vector<Entry>& table) {
  return table.capacity() * sizeof(Entry);
}

std::size_t text_bytes(const std::string& text) {
  return text.size() < sizeof(std::string) / 2 ? 0 : text.capacity() + sizeof(void*);
}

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

std::size_t Catalog::bytes() const {
  std::size_t total = table_bytes(images) + table_bytes(functions) + table_bytes(frames) +
                      table_bytes(stacks) + table_bytes(threads) + table_bytes(labels);
  for (const Image& image : images) {
    total += text_bytes(image.name) + text_bytes(image.build_id) + text_bytes(image.path);
  }
  for (const Function& function : functions) total += text_bytes(function.name);
  for (const std::string& label : labels) total += text_bytes(label);
  return total;
}

}  // namespace kheat
