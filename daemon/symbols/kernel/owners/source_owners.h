#pragma once

#include <string>
#include <string_view>

#include "daemon/model/owner.h"

// What the parts of the kernel's source tree are. Pure functions of tables.
namespace kheat {

// A path from the top of the tree, without "." and "..", and with "arch/" for "arch/x86/" and the
// like. The functions below take this form.
std::string plain_source_path(std::string_view path);

// The owner of a file, or of a folder that ends in a slash. It has a built-in only for the
// well-known ones, whose files are the same in every release. The result lasts for ever.
Owner owner_of_source(std::string_view path);

// Whether a module with this path and name counts as a built-in when it is linked into vmlinux.
// Libraries do not, nor do the protocols and formats that nearly every kernel has built in.
bool counts_as_builtin(std::string_view path, std::string_view module);

// The owner of a well-known module, in the tree or not, for when its path is not known. It never
// has a built-in.
Owner owner_of_known_module(std::string_view module);

}  // namespace kheat
