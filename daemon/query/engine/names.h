#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "daemon/base/id_index.h"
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

// Where a function, or one line of it, is in the source. Native functions go by name alone, so only
// their lines have a file.
struct SourcePlace {
  std::string_view file;
  std::uint32_t first_line = 0;  // of a script's function
  std::uint32_t line = 0;
  bool inlined = false;

  auto operator<=>(const SourcePlace&) const = default;

  // For a row that stands for the whole function.
  SourcePlace at_start() const { return {file, first_line, first_line, inlined}; }

  // For a row of top, of a tree or of a diff.
  template <typename Row>
  void copy_to(Row& row) const {
    if (!file.empty()) row.set_file(std::string(file));
    if (line != 0) row.set_line(line);
    if (first_line != 0) row.set_first_line(first_line);
    if (inlined) row.set_inlined(true);
  }
};

// A function as views know it, or one line of it.
struct Symbol {
  ModuleId module = kNone;
  std::string name;
  // How many symbols it stands for: the most that were met in one build of its module.
  std::uint32_t namesakes = 1;
  ModuleId builtin = kNone;   // the one that all of those belong to
  SymbolId function = kNone;  // the whole function: itself, unless it is a line
  Language language = Language::native;
  SourcePlace place;  // its file lasts as long as the NameTable

  bool is_script() const { return language != Language::native; }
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

  // From now on symbol_in_stack() gives whole functions, as lines move between two versions.
  void merge_script_lines() { merges_script_lines_ = true; }

  // The catalog's ids that are given below belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);

  ModuleId module_of(ImageId image) {
    return by_image_[image] != kNone ? by_image_[image] : add_module(image);
  }
  SymbolId symbol_of(FunctionId function) {
    return by_function_[function] != kNone ? by_function_[function] : add_symbol(function);
  }
  // The frame's line, or its function if that is not known.
  SymbolId line_of(FrameId id) {
    const Frame& frame = catalog_->frames[id];
    if (frame.line == 0) return symbol_of(frame.function);
    return id < by_frame_.size() && by_frame_[id] != kNone ? by_frame_[id] : add_line(id);
  }
  // What a stack shows for a frame: a script's line, or a native function.
  SymbolId symbol_in_stack(FrameId id) {
    const Frame& frame = catalog_->frames[id];
    const bool by_line = frame.line != 0 && !merges_script_lines_ &&
                         catalog_->functions[frame.function].language != Language::native;
    return by_line ? line_of(id) : symbol_of(frame.function);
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
  // Its module's kind, or a script's language.
  std::string_view kind_at(SymbolId symbol) const;

  // The whole functions that "function" or "module:function" names, where the module may be a
  // built-in. A C++ name may lack its parameters. A script's function is also "file:function" and
  // "function (file:line)", where the end of the file's path is enough.
  std::vector<SymbolId> matching(std::string_view name) const;
  // The same, but throws Error, suggesting near names, if there is none.
  std::vector<SymbolId> find(std::string_view name) const;

 private:
  static constexpr ModuleId kUnread = UINT32_MAX;

  ModuleId number(Module module);
  ModuleId add_module(ImageId image);
  ModuleId add_builtin(FunctionId function);
  SymbolId add_symbol(FunctionId function);
  SymbolId add_line(FrameId frame);
  SymbolId append(Symbol symbol);
  SymbolId native_function(ModuleId module, std::string_view name, ModuleId builtin);
  SymbolId placed_function(Symbol symbol);
  std::string_view kept_file(LabelId file);
  std::vector<SymbolId> named(std::string_view function) const;

  std::vector<Module> modules_{Module{}};
  std::deque<Symbol> symbols_{Symbol{}};  // never moved, since placed_ids_ points into them
  std::unordered_map<std::string, ModuleId> module_ids_;
  IdIndex symbol_ids_;                        // of native functions, by module and name
  std::vector<std::uint64_t> symbol_hashes_;  // by SymbolId, for those in symbol_ids_
  std::set<std::string, std::less<>> files_;
  // Scripts' functions and inlined ones, which a name does not identify.
  std::map<std::tuple<ModuleId, std::string_view, SourcePlace>, SymbolId> placed_ids_;
  std::map<std::tuple<SymbolId, std::uint32_t, std::string_view>, SymbolId> line_ids_;
  Namesakes namesakes_;
  bool merges_kernel_clones_ = false;
  bool merges_script_lines_ = false;

  const Catalog* catalog_ = nullptr;
  std::vector<ModuleId> by_image_;
  std::vector<ModuleId> by_owner_;  // by label
  std::vector<SymbolId> by_function_;
  std::vector<SymbolId> by_frame_;  // empty until a line is asked for
};

// The function in the source code from which a compiler made this copy or part: "f" for
// "f.isra.0.cold".
std::string_view without_clone_suffixes(std::string_view name);

// The name of a row's thread, or of its process where history has dropped the thread.
const std::string& thread_title(const Catalog& catalog, ThreadId thread);

}  // namespace kheat
