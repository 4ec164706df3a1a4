#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/model/module_uses.h"

// Finds what uses each module. The reference count does not tell: bound devices and network links
// hold no reference, and unloading the module removes them. This code only reads. Any thread.
namespace kheat {

// Things of many kinds, such as links or mounts, from all namespaces.
struct KindsInUse {
  std::map<std::string, std::vector<std::string>> by_kind;
  std::string doubt;  // why the list may be short
};

// The links that have a kind, such as veth. It enters each network namespace that a process is in
// or that is mounted, on a thread of its own.
KindsInUse list_network_links();

// From `root`/proc and `root`/sys, and the module aliases of kernel `release`.
std::vector<ModuleUses> read_module_uses(const std::string& root, const std::string& release,
                                         const KindsInUse& links);

// Of the running kernel. It reads a few files for each process.
std::vector<ModuleUses> find_module_uses();

}  // namespace kheat
