#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/model/owner.h"

// What the lists in /lib/modules/RELEASE say about owners.
namespace kheat {

// The modules that are linked into vmlinux, from modules.builtin.
class BuiltinList {
 public:
  // "kernel/fs/ext4/ext4.ko"
  void take(std::string_view line);
  bool empty() const { return folders_.empty(); }

  // The owner of a source file. `module` is the name that the file was compiled under, where the
  // kernel says so. A list that is not empty confirms every built-in. The result lasts as long as
  // the list.
  Owner owner_of(std::string_view file, std::string_view module = {}) const;

 private:
  std::string_view module_made_of(std::string_view file) const;

  std::map<std::string, std::string, std::less<>> folders_;  // by module
};

// The owners of the modules that can be loaded, from modules.dep. 16 bytes for each.
class ModulePaths {
 public:
  // "kernel/fs/xfs/xfs.ko.xz: kernel/lib/libcrc32c.ko.xz"
  void take(std::string_view line);
  // Call once, after the last take().
  void finish();

  // By its path in the tree, or else by its name if that is well known. O(log n).
  Owner owner_of(std::string_view module) const;

 private:
  struct Entry {
    std::size_t name_hash;
    Subsystem subsystem;
    bool shared;
  };

  std::vector<Entry> entries_;
};

}  // namespace kheat
