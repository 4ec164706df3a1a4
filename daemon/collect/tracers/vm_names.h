#pragma once

#include <string>
#include <string_view>

// What people call a virtual machine. Each gives nothing if it finds no name.
namespace kheat {

// QEMU's -name or Firecracker's --id, in a command line whose words end in NULs.
std::string vm_name_in_arguments(std::string_view arguments);

// The machine, container or unit that a cgroup's path stands for. Login sessions stand for none.
std::string vm_name_in_cgroup(std::string_view path);

}  // namespace kheat
