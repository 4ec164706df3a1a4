#include "daemon/kernel/modules/module_uses.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/host.h"
#include "daemon/kernel/modules/proc_modules.h"
#include "daemon/kernel/mounts.h"

namespace kheat {
namespace {

constexpr std::size_t kMostUsesListed = 100;

// By loaded module: the kinds of link, file system and device that it provides for.
struct ProvidedKinds {
  std::map<std::string, std::set<std::string>> links, file_systems, devices;
  bool known = false;
};

ProvidedKinds read_provided_kinds(const std::string& path, const ModuleList& loaded) {
  ProvidedKinds kinds;
  for (const ListedModule& module : loaded.modules) kinds.devices[module.name];
  kinds.known = for_each_line(path, [&](std::string_view line) {
    const auto words = split_words(line);
    if (words.size() != 3 || words[0] != "alias") return;
    const std::string module(words[2]);
    const std::string_view alias = words[1];
    if (!kinds.devices.contains(module)) return;
    if (alias.starts_with("rtnl-link-")) {
      kinds.links[module].emplace(alias.substr(alias.find("link-") + 5));
    } else if (alias.starts_with("fs-")) {
      kinds.file_systems[module].emplace(alias.substr(3));
    } else {
      kinds.devices[module].emplace(alias);
    }
  });
  return kinds;
}

// A module that is not installed has no aliases, but is usually named after its kind.
std::vector<std::string> uses_of_kinds(const std::string& module, std::set<std::string> kinds,
                                       const KindsInUse& in_use) {
  kinds.insert(module);
  std::vector<std::string> uses;
  for (const std::string& kind : kinds) {
    const auto found = in_use.by_kind.find(kind);
    if (found == in_use.by_kind.end()) continue;
    uses.insert(uses.end(), found->second.begin(), found->second.end());
  }
  uses.resize(std::min(uses.size(), kMostUsesListed));
  return uses;
}

// In a driver's folder, each device that is bound to it is a link.
std::vector<std::string> devices_of_driver(const std::string& folder) {
  std::vector<std::string> entries = list_directory(folder);
  std::erase_if(entries, [&](const std::string& entry) {
    struct stat status {};
    return entry == "module" ||
           ::lstat(fmt::format("{}/{}", folder, entry).c_str(), &status) != 0 ||
           !S_ISLNK(status.st_mode);
  });
  return entries;
}

std::vector<std::string> bound_devices(const std::string& root, const std::string& module) {
  std::vector<std::string> devices;
  const std::string drivers = fmt::format("{}/sys/module/{}/drivers", root, module);
  for (const std::string& driver : list_directory(drivers)) {
    for (const std::string& device : devices_of_driver(fmt::format("{}/{}", drivers, driver))) {
      devices.push_back(fmt::format("{}:{}", driver.substr(0, driver.find(':')), device));
    }
  }
  return devices;
}

// A device whose driver names no module. Built-in drivers are like that, but so are some in
// modules, such as ACPI's before Linux 6.10.
struct OwnerlessDevice {
  std::string name;
  std::string driver;
  std::string modalias;
};

std::vector<OwnerlessDevice> ownerless_devices(const std::string& root) {
  std::vector<OwnerlessDevice> devices;
  for (const std::string& bus : list_directory(root + "/sys/bus")) {
    const std::string drivers = fmt::format("{}/sys/bus/{}/drivers", root, bus);
    for (std::string driver : list_directory(drivers)) {
      const std::string folder = fmt::format("{}/{}", drivers, driver);
      if (path_exists(folder + "/module")) continue;
      std::replace(driver.begin(), driver.end(), '-', '_');
      for (const std::string& device : devices_of_driver(folder)) {
        const auto modalias = read_file(fmt::format("{}/{}/modalias", folder, device));
        devices.push_back(
            {fmt::format("{}:{}", bus, device), driver, std::string(trim(modalias.value_or("")))});
      }
    }
  }
  return devices;
}

void add_ownerless_devices(const std::vector<OwnerlessDevice>& devices,
                           const std::set<std::string>& aliases, ModuleUses& uses) {
  for (const OwnerlessDevice& device : devices) {
    const auto fits = [&](const std::string& alias) {
      return ::fnmatch(alias.c_str(), device.modalias.c_str(), 0) == 0;
    };
    if (device.driver == uses.name) {
      uses.devices.push_back(device.name);
    } else if (std::any_of(aliases.begin(), aliases.end(), fits)) {
      uses.doubt = fmt::format("it may be the driver of {}", device.name);
    }
  }
}

KindsInUse mounted_file_systems(const std::string& root) {
  KindsInUse found;
  std::set<std::pair<std::string, std::string>> seen;
  for (const Mount& mount : list_mounts(root)) {
    const std::string kind = mount.type.substr(0, mount.type.find('.'));  // "fuse.sshfs"
    if (seen.emplace(kind, mount.path).second) found.by_kind[kind].push_back(mount.path);
  }
  return found;
}

std::string doubt_about(const ListedModule& module, const std::string& root,
                        const ProvidedKinds& provided, const KindsInUse& links) {
  if (module.state != ListedModule::State::live) return "it is being loaded or unloaded";
  if (!module.use_count) return "this kernel does not count references to modules";
  if (!path_exists(fmt::format("{}/sys/module/{}", root, module.name))) {
    return "its devices cannot be listed, since /sys/module does not show it";
  }
  if (!provided.known && !links.by_kind.empty()) {
    return "without modules.alias, it is not known which network links are its own";
  }
  return !provided.known || provided.links.contains(module.name) ? links.doubt : "";
}

}  // namespace

std::vector<ModuleUses> read_module_uses(const std::string& root, const std::string& release,
                                         const KindsInUse& links) {
  const ModuleList listed = parse_proc_modules(read_file(root + "/proc/modules").value_or(""));
  ProvidedKinds provided =
      read_provided_kinds(fmt::format("{}/lib/modules/{}/modules.alias", root, release), listed);
  const KindsInUse mounts = mounted_file_systems(root);
  const std::vector<OwnerlessDevice> ownerless = ownerless_devices(root);
  std::vector<ModuleUses> all;
  for (const ListedModule& module : listed.modules) {
    ModuleUses uses{.name = module.name, .size = module.size, .holders = module.holders};
    uses.doubt = doubt_about(module, root, provided, links);
    uses.references = static_cast<std::uint32_t>(
        std::max(0, module.use_count.value_or(0) - static_cast<int>(module.holders.size())));
    uses.holders.resize(std::min(uses.holders.size(), kMostUsesListed));
    uses.devices = bound_devices(root, module.name);
    add_ownerless_devices(ownerless, provided.devices[module.name], uses);
    std::sort(uses.devices.begin(), uses.devices.end());
    uses.devices.resize(std::min(uses.devices.size(), kMostUsesListed));
    uses.links = uses_of_kinds(module.name, provided.links[module.name], links);
    uses.mounts = uses_of_kinds(module.name, provided.file_systems[module.name], mounts);
    all.push_back(std::move(uses));
  }
  return all;
}

std::vector<ModuleUses> find_module_uses() {
  return read_module_uses("", this_host().kernel, list_network_links());
}

}  // namespace kheat
