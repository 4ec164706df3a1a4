#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "daemon/model/catalog.h"
#include "daemon/query/engine/namesakes.h"

namespace kheat {

// Indexes into a NameTable, which outlast catalogs. 0 is none.
using ModuleId = std::uint32_t;
using SymbolId = std::uint32_t;

// An image as views know it: all builds and loads of it are one.
struct Module {
  ImageKind kind = ImageKind::unknown;
  bool kernel = false;
  std::string name;
};

// A function as views know it.
struct Symbol {
  ModuleId module = kNone;
  std::string name;
  // How many symbols it stands for: the most that were met in one build of its module.
  std::uint32_t namesakes = 1;
  ModuleId builtin = kNone;  // the one that all of those belong to
};

// Numbers the modules and functions of one query across all the catalogs that it meets. Each entry
// of a catalog costs one hash lookup, when it is first asked for. One thread.
class NameTable {
 public:
  NameTable() = default;
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): moving a deque allocates.
  NameTable(NameTable&&) = default;
  NameTable& operator=(NameTable&&) = default;

  // From now on a compiler's copies of a kernel function are one symbol, as two kernels split and
  // clone their functions differently.
  void merge_kernel_clones() { merges_kernel_clones_ = true; }

  // The ids given to module_of() and symbol_of() belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);

  ModuleId module_of(ImageId image) {
    return by_image_[image] != kNone ? by_image_[image] : add_module(image);
  }
  SymbolId symbol_of(FunctionId function) {
    return by_function_[function] != kNone ? by_function_[function] : add_symbol(function);
  }
  // The built-in that a function belongs to, as a module of its own. kNone for most functions.
  ModuleId builtin_of(FunctionId function) {
    const Function& entry = catalog_->functions[function];
    if (entry.owner == kNone || catalog_->images[entry.image].kind != ImageKind::vmlinux) {
      return kNone;
    }
    return by_owner_[entry.owner] != kUnread ? by_owner_[entry.owner] : add_builtin(function);
  }
  // builtin_of() for each function of the catalog.
  std::vector<ModuleId> builtins_by_function();

  const std::vector<Module>& modules() const { return modules_; }
  const std::deque<Symbol>& symbols() const { return symbols_; }
  const Module& module_at(SymbolId symbol) const { return modules_[symbols_[symbol].module]; }

  // The symbols that "function" or "module:function" names, where the module may be a built-in. A
  // C++ name may lack its parameters.
  std::vector<SymbolId> matching(std::string_view name) const;
  // The same, but throws Error, suggesting near names, if there is none.
  std::vector<SymbolId> find(std::string_view name) const;

 private:
  static constexpr ModuleId kUnread = UINT32_MAX;

  ModuleId number(Module module);
  ModuleId add_module(ImageId image);
  ModuleId add_builtin(FunctionId function);
  SymbolId add_symbol(FunctionId function);

  std::vector<Module> modules_{Module{}};
  std::deque<Symbol> symbols_{Symbol{}};  // never moved, since symbol_ids_ points into them
  std::unordered_map<std::string, ModuleId> module_ids_;
  std::vector<std::unordered_map<std::string_view, SymbolId>> symbol_ids_{1};  // by module
  Namesakes namesakes_;
  bool merges_kernel_clones_ = false;

  const Catalog* catalog_ = nullptr;
  std::vector<ModuleId> by_image_;
  std::vector<ModuleId> by_owner_;  // by label
  std::vector<SymbolId> by_function_;
};

// The function in the source code from which a compiler made this copy or part: "f" for
// "f.isra.0.cold".
std::string_view without_clone_suffixes(std::string_view name);

// The name of a row's thread, or of its process where history has dropped the thread.
const std::string& thread_title(const Catalog& catalog, ThreadId thread);

}  // namespace kheat
