#pragma once

#include <string_view>

#include "daemon/model/owner.h"

// What the name of a function of the core kernel says about it. Pure functions of tables.
namespace kheat {

// The source file or folder that functions of this name are in, in every release that has them, or
// another with the same owner. Empty if the name says nothing. It lasts for ever.
std::string_view usual_source_of(std::string_view function);

// The owner of a function whose file does not matter: a thunk, the front of the page allocator, or
// the code that a tracepoint expands to. Open for any other.
Owner owner_in_any_file(std::string_view function);

}  // namespace kheat
