#include "daemon/symbols/user/jit_runtime.h"

#include <array>
#include <utility>

#include "daemon/symbols/user/mapped_files.h"

namespace kheat::user {
namespace {

// By the start of a file's name, which a version or a suffix may follow.
constexpr auto kRuntimeFiles = std::to_array<std::pair<std::string_view, Bound>>({
    {"libjvm", Bound::jit_java},
    {"node", Bound::jit_node},
    {"nodejs", Bound::jit_node},
    {"libnode", Bound::jit_node},
    {"deno", Bound::jit_deno},
    {"bun", Bound::jit_bun},
    {"libcoreclr", Bound::jit_dotnet},
    {"memfd:doublemapper", Bound::jit_dotnet},
    {"beam", Bound::jit_erlang},
    {"luajit", Bound::jit_luajit},
    {"libluajit", Bound::jit_luajit},
    {"wasmtime", Bound::jit_wasmtime},
    {"libwasmtime", Bound::jit_wasmtime},
    {"ruby", Bound::jit_ruby},
    {"libruby", Bound::jit_ruby},
    {"php", Bound::jit_php},
    {"libphp", Bound::jit_php},
    {"libjulia", Bound::jit_julia},
    {"llvmjit", Bound::jit_postgresql},
});

}  // namespace

std::optional<Bound> jit_bound_of_file(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const std::string_view stem = name.substr(0, name.find_first_of("-.0123456789"));
  for (const auto& [known, bound] : kRuntimeFiles) {
    if (stem == known) return bound;
  }
  return std::nullopt;
}

Bound jit_bound_of(const AddressSpace& space) {
  std::optional<Bound> found;
  const auto look = [&](const CodeMapping& mapping) {
    if (!found && mapping.file) found = jit_bound_of_file(mapping.file->id.path);
  };
  space.for_each_mapping(look);
  if (space.origin()) space.origin()->for_each_mapping(look);
  return found.value_or(Bound::jit_other);
}

}  // namespace kheat::user
