#include "daemon/query/engine/namesakes.h"

namespace kheat {

void Namesakes::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  builds_.assign(catalog.images.size(), kNone);
  unidentified_ = {};
}

std::uint32_t Namesakes::add(std::uint32_t name, const Function& function) {
  const Image& image = catalog_->images[function.image];
  // Generated code is laid out anew at each load.
  const bool from_a_file = image.kind == ImageKind::vmlinux || image.kind == ImageKind::module ||
                           (image.kind == ImageKind::user && !image.path.empty());
  if (!from_a_file || function.name.empty()) return 1;
  if (image.build_id.empty()) return unidentified_.add(name, function.image, function.offset);

  std::uint32_t& build = builds_[function.image];
  if (build == kNone) {
    build = build_numbers_.try_emplace(image.build_id, build_numbers_.size() + 1).first->second;
  }
  return identified_.add(name, build, function.offset);
}

std::uint32_t Namesakes::SymbolOffsets::add(std::uint32_t name, std::uint32_t build,
                                            std::uint64_t offset) {
  if (name >= first_.size()) first_.resize(name + 1);
  Location& first = first_[name];
  if (first.build == kNone) first = {build, offset};
  if (first.build == build && first.offset == offset) return 1;
  std::set<std::uint64_t>& offsets = others_[{name, build}];
  offsets.insert(offset);
  return static_cast<std::uint32_t>(offsets.size()) + (first.build == build ? 1 : 0);
}

}  // namespace kheat
