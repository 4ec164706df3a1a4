#pragma once

#include <optional>
#include <string_view>

#include "daemon/model/bounds.h"
#include "daemon/symbols/user/address_space.h"

// Guesses which runtime generates a process's code, from the names of the files that it maps. The
// guess only chooses the advice that an answer gives.
namespace kheat::user {

// Nothing if the file is no runtime's that is known.
std::optional<Bound> jit_bound_of_file(std::string_view path);

Bound jit_bound_of(const AddressSpace& space);

}  // namespace kheat::user
