#pragma once

#include <string>
#include <vector>

namespace kheat {

struct Mount {
  std::string path;     // as `process` sees it
  std::string type;     // "xfs", "fuse.sshfs", "nsfs"
  std::string source;   // what is mounted of it: "/", or "net:[4026531840]" for a namespace
  std::string options;  // the file system's own: "rw,cpu,cpuacct"
  std::string process;  // the /proc folder of a process that has it
};

// Those that one process sees, by its /proc folder.
std::vector<Mount> mounts_of(const std::string& process);

// The /proc folders of one process in each namespace of a kind, such as "net". This process's own
// comes first. Those that may not be looked at are counted in `hidden`.
std::vector<std::string> processes_by_namespace(const std::string& root, const std::string& kind,
                                                unsigned& hidden);

// Of every mount namespace that a process is in. `root` is put before /proc.
std::vector<Mount> list_mounts(const std::string& root);

}  // namespace kheat
