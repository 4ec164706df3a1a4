// Prints what bench_owners.py compares with a kernel's debug information.
//
//   kernel_owners functions    OFFSET NAME OWNER, for each function of the running kernel
//   kernel_owners sources      the OWNER, less any built-in, of each FILE NAME on standard input
//   kernel_owners rows FILE    SAMPLES SUBSYSTEM BUILTIN FRAME..., for each kernel row of a
//   recording
//
// The frames start at the leaf. One in vmlinux is OFFSET/NAME, and any other is its OWNER. An owner
// that is open, and a built-in that is none, is "-".

#include <fmt/format.h>

#include <iostream>
#include <string>
#include <string_view>

#include "daemon/model/frame_roles.h"
#include "daemon/store/store.h"
#include "daemon/symbols/kernel/owners/function_sources.h"
#include "daemon/symbols/kernel/owners/kernel_owners.h"
#include "daemon/symbols/kernel/owners/source_owners.h"

namespace kheat {
namespace {

std::string_view or_dash(std::string_view text) { return text.empty() ? "-" : text; }

int print_functions() {
  const Kallsyms kallsyms = read_kallsyms(false);
  if (!kallsyms.core) return 1;
  const KernelOwners owners(kallsyms, KernelMemory());
  const KernelSymbols& symbols = kallsyms.core->unit->symbols;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const KernelFunction function = symbols.at(i);
    fmt::print("{} {} {}\n", function.offset, function.name,
               or_dash(owners.of_core_function(function.offset)));
  }
  return 0;
}

int print_sources() {
  for (std::string file, function; std::cin >> file >> function;) {
    Owner owner = owner_in_any_file(function);
    if (owner == Owner{}) owner = owner_of_source(plain_source_path(file));
    owner.builtin = {};
    fmt::print("{}\n", or_dash(owner_text(owner)));
  }
  return 0;
}

void print_row(const Catalog& catalog, const Row& row) {
  const Work& work = catalog.works[row.work];
  fmt::print("{} {} {}", row.weight.samples, name_of(work.subsystem),
             or_dash(catalog.images[work.builtin].name));
  walk_kernel_work(catalog, row.stack, [&](FunctionId id, FrameRole) {
    const Function& function = catalog.functions[id];
    if (catalog.images[function.image].kind == ImageKind::vmlinux && function.size > 0) {
      fmt::print(" {}/{}", function.offset, function.name);
    } else {
      fmt::print(" {}", or_dash(catalog.labels[function.owner]));
    }
    return true;
  });
  fmt::print("\n");
}

int print_rows(const std::string& file) {
  const auto archive = open_recordings({file}, false);
  const auto range = archive->extent();
  if (!range) return 1;
  archive->scan(*range, {}, [](const WindowPtr& window) {
    for (const Row& row : window->rows) {
      if (in_kernel(row.context)) print_row(*window->catalog, row);
    }
    return true;
  });
  return 0;
}

}  // namespace
}  // namespace kheat

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "functions") return kheat::print_functions();
  if (mode == "sources") return kheat::print_sources();
  return mode == "rows" && argc == 3 ? kheat::print_rows(argv[2]) : 2;
}
