#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace kheat {

// A name in Rust's v0 scheme, which starts with "_R", as its source spells it. libiberty knows no
// constants but small numbers, and misspells large ones. Nothing if the name is damaged. Spelling
// stops soon after `enough` bytes, and takes bounded time and stack whatever the name.
std::optional<std::string> demangle_rust_v0(std::string_view name, std::size_t enough);

}  // namespace kheat
