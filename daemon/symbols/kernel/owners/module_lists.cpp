#include "daemon/symbols/kernel/owners/module_lists.h"

#include <algorithm>
#include <optional>

#include "daemon/symbols/kernel/owners/source_owners.h"

namespace kheat {
namespace {

std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

// "drivers/md/dm-crypt.c" -> "dm_crypt"
std::string module_name_of(std::string_view path) {
  path.remove_prefix(folder_of(path).size());
  std::string name(path.substr(0, path.find('.')));
  std::ranges::replace(name, '-', '_');
  return name;
}

// "kernel/fs/xfs/xfs.ko.xz: ..." -> "fs/xfs/xfs.c". Nothing for a module from outside the tree.
std::optional<std::string> source_of_listed(std::string_view line) {
  constexpr std::string_view kTree = "kernel/";
  const std::size_t suffix = line.find(".ko");
  if (!line.starts_with(kTree) || suffix == std::string_view::npos) return std::nullopt;
  return plain_source_path(line.substr(kTree.size(), suffix - kTree.size())) + ".c";
}

}  // namespace

void BuiltinList::take(std::string_view line) {
  if (const auto source = source_of_listed(line)) {
    folders_[module_name_of(*source)] = folder_of(*source);
  }
}

std::string_view BuiltinList::module_made_of(std::string_view file) const {
  const auto namesake = folders_.find(module_name_of(file));
  if (namesake != folders_.end() && namesake->second == folder_of(file)) return namesake->first;
  // A file system has its folder to itself. Other folders mix modules with core code.
  const std::string_view folder =
      file.substr(0, file.find('/', std::string_view("fs/").size()) + 1);
  if (!folder.starts_with("fs/")) return {};
  const auto is_inside = [&](const auto& entry) { return entry.second.starts_with(folder); };
  const auto only = folders_.find(module_name_of(folder.substr(0, folder.size() - 1)));
  return only != folders_.end() && only->second == folder &&
                 std::ranges::count_if(folders_, is_inside) == 1
             ? std::string_view(only->first)
             : std::string_view();
}

Owner BuiltinList::owner_of(std::string_view file, std::string_view module) const {
  Owner owner = owner_of_source(file);
  if (empty()) {
    if (!module.empty() && module != owner.builtin) owner.builtin = {};
    return owner;
  }
  if (module.empty()) module = owner.builtin;
  if (module.empty()) module = module_made_of(file);
  const auto listed = folders_.find(module);
  // A file of the core kernel is compiled under its own name, which a module elsewhere may have
  // too.
  const bool is_its_file =
      listed != folders_.end() && (module == owner.builtin || file.starts_with(listed->second));
  owner.builtin = {};
  if (is_its_file && counts_as_builtin(file, module)) owner.builtin = listed->first;
  return owner;
}

void ModulePaths::take(std::string_view line) {
  const auto source = source_of_listed(line);
  if (!source) return;
  const Owner owner = owner_of_source(*source);
  if (owner == Owner{}) return;
  entries_.push_back(
      {std::hash<std::string_view>{}(module_name_of(*source)), owner.subsystem, owner.shared});
}

void ModulePaths::finish() {
  std::ranges::sort(entries_, {}, &Entry::name_hash);
  entries_.shrink_to_fit();
}

Owner ModulePaths::owner_of(std::string_view module) const {
  const std::size_t hash = std::hash<std::string_view>{}(module);
  const auto found = std::ranges::lower_bound(entries_, hash, {}, &Entry::name_hash);
  if (found == entries_.end() || found->name_hash != hash) return owner_of_known_module(module);
  return {.subsystem = found->subsystem, .shared = found->shared};
}

}  // namespace kheat
