#include "daemon/query/engine/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "common/text.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/filter.h"

namespace kheat {
namespace {

// Whether `name` is `symbol` without its parameters, as "ns::f" is for "ns::f(int) const".
bool is_overload_of(std::string_view symbol, std::string_view name) {
  return symbol.size() > name.size() && symbol.starts_with(name) && symbol[name.size()] == '(';
}

// "f" for "f.isra.0", or else all of it.
std::string_view without_last_clone_suffix(std::string_view name) {
  const std::size_t clone = name.rfind(" [clone .");
  if (clone != std::string_view::npos && name.ends_with(']')) return name.substr(0, clone);

  std::string_view rest = name;
  const std::size_t digits = rest.find_last_not_of("0123456789");
  const bool numbered =
      digits != std::string_view::npos && digits + 1 < rest.size() && rest[digits] == '.';
  if (numbered) rest = rest.substr(0, digits);
  const std::size_t dot = rest.rfind('.');
  if (dot == std::string_view::npos || dot == 0) return name;
  // Without its number, "pkg.part" is a Go function.
  const std::string_view word = rest.substr(dot + 1);
  const bool known =
      word == "cold" || word == "localalias" ||
      (numbered && (word == "isra" || word == "constprop" || word == "part" || word == "llvm" ||
                    word == "lto_priv" || word == "specialized" || word == "__uniq"));
  return known ? rest.substr(0, dot) : name;
}

}  // namespace

void NameTable::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  by_image_.assign(catalog.images.size(), kNone);
  by_owner_.assign(catalog.labels.size(), kUnread);
  by_function_.assign(catalog.functions.size(), kNone);
  namesakes_.enter(catalog);
}

ModuleId NameTable::number(Module module) {
  const std::string key =
      std::string{static_cast<char>(module.kind), module.kernel ? 'k' : 'u'} + module.name;
  ModuleId& id = module_ids_[key];
  if (id == kNone) {
    id = static_cast<ModuleId>(modules_.size());
    modules_.push_back(std::move(module));
    symbol_ids_.emplace_back();
  }
  return id;
}

ModuleId NameTable::add_module(ImageId image) {
  if (image == kNone) return kNone;
  const Image& entry = catalog_->images[image];
  return by_image_[image] = number({entry.kind, entry.kernel, entry.name});
}

ModuleId NameTable::add_builtin(FunctionId function) {
  const std::string_view name = owner_of(*catalog_, function).builtin;
  return by_owner_[catalog_->functions[function].owner] =
             name.empty() ? kNone : number({ImageKind::builtin, true, std::string(name)});
}

std::vector<ModuleId> NameTable::builtins_by_function() {
  std::vector<ModuleId> builtins(catalog_->functions.size());
  for (FunctionId id = 1; id < builtins.size(); ++id) builtins[id] = builtin_of(id);
  return builtins;
}

SymbolId NameTable::add_symbol(FunctionId function) {
  if (function == kNone) return kNone;
  const Function& entry = catalog_->functions[function];
  const ModuleId module = module_of(entry.image);
  const ModuleId builtin = builtin_of(function);
  const std::string made_up = entry.name.empty() ? catalog_->display_name(function) : std::string();
  std::string_view name = entry.name.empty() ? made_up : entry.name;
  if (merges_kernel_clones_ && modules_[module].kernel) name = without_clone_suffixes(name);

  auto& ids = symbol_ids_[module];
  auto known = ids.find(name);
  if (known == ids.end()) {
    symbols_.push_back({.module = module, .name = std::string(name), .builtin = builtin});
    known = ids.emplace(symbols_.back().name, static_cast<SymbolId>(symbols_.size() - 1)).first;
  }
  Symbol& symbol = symbols_[known->second];
  if (symbol.builtin != builtin) symbol.builtin = kNone;
  symbol.namesakes = std::max(symbol.namesakes, namesakes_.add(known->second, entry));
  return by_function_[function] = known->second;
}

std::vector<SymbolId> NameTable::matching(std::string_view name) const {
  const auto named = [&](std::string_view function, std::optional<std::string_view> pattern) {
    std::vector<SymbolId> found;
    for (SymbolId id = 1; id < symbols_.size(); ++id) {
      const std::string& symbol = symbols_[id].name;
      if (symbol != function && !is_overload_of(symbol, function)) continue;
      const auto is_named = [&](ModuleId module) {
        return module != kNone &&
               module_matches(*pattern, modules_[module].kind, modules_[module].name);
      };
      if (!pattern || is_named(symbols_[id].module) || is_named(symbols_[id].builtin)) {
        found.push_back(id);
      }
    }
    return found;
  };
  // Both a module's name and a function's may hold colons, so each is tried as the separator.
  std::vector<SymbolId> found = named(name, std::nullopt);
  constexpr int kMostColons = 8;
  std::size_t colon = name.find(':');
  for (int i = 0; i < kMostColons && found.empty() && colon != std::string_view::npos; ++i) {
    found = named(name.substr(colon + 1), name.substr(0, colon));
    colon = name.find(':', colon + 1);
  }
  return found;
}

std::vector<SymbolId> NameTable::find(std::string_view name) const {
  std::vector<SymbolId> found = matching(name);
  if (!found.empty()) return found;

  std::vector<std::string> known;
  known.reserve(symbols_.size());
  for (const Symbol& symbol : symbols_) known.push_back(symbol.name);
  const std::vector<std::string> near = near_matches(name.substr(name.rfind(':') + 1), known, 3);
  throw Error(fmt::format("no function is called \"{}\"", name.substr(0, 200)),
              "no sample in this range that matches the filters has it on its stack",
              near.empty() ? "see what was sampled with kheat top, or widen the range with --since"
                           : fmt::format("did you mean {}?", fmt::join(near, " or ")));
}

std::string_view without_clone_suffixes(std::string_view name) {
  for (;;) {
    const std::string_view shorter = without_last_clone_suffix(name);
    if (shorter.size() == name.size()) return name;
    name = shorter;
  }
}

const std::string& thread_title(const Catalog& catalog, ThreadId thread) {
  static const std::string unknown(kUnknownName);
  const Thread& entry = catalog.threads[thread];
  const LabelId name = entry.name != kNone ? entry.name : entry.process_name;
  return name != kNone ? catalog.labels[name] : unknown;
}

}  // namespace kheat
