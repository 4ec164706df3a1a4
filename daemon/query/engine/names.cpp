#include "daemon/query/engine/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/source_place.h"
#include "common/text.h"
#include "daemon/base/hash.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/script_lines.h"

namespace kheat {
namespace {

// Whether `name` is `symbol` without its parameters, as "ns::f" is for "ns::f(int) const".
bool is_overload_of(std::string_view symbol, std::string_view name) {
  return symbol.size() > name.size() && symbol.starts_with(name) && symbol[name.size()] == '(';
}

// Whether `text` is "function (file:line)" for a script's symbol.
bool is_at_place(std::string_view text, const Symbol& symbol, std::uint32_t line) {
  if (!symbol.is_script() || !text.starts_with(symbol.name)) return false;
  text.remove_prefix(symbol.name.size());
  const std::string end = fmt::format(":{})", line);
  if (!text.starts_with(" (") || !text.ends_with(end)) return false;
  return is_end_of_path(text.substr(2, text.size() - 2 - end.size()), symbol.place.file);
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
  by_frame_.clear();
  namesakes_.enter(catalog);
}

ModuleId NameTable::number(Module module) {
  const std::string key =
      std::string{static_cast<char>(module.kind), module.kernel ? 'k' : 'u'} + module.name;
  ModuleId& id = module_ids_[key];
  if (id == kNone) {
    id = static_cast<ModuleId>(modules_.size());
    modules_.push_back(std::move(module));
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

  SymbolId id = kNone;
  if (entry.language != Language::native) {
    id = placed_function(
        {.module = module,
         .name = std::string(name),
         .language = entry.language,
         .place = {kept_file(entry.file), static_cast<std::uint32_t>(entry.offset)}});
  } else if (entry.inlined) {
    id = placed_function({.module = module,
                          .name = std::string(name),
                          .builtin = builtin,
                          .place = {.inlined = true}});
  } else {
    id = native_function(module, name, builtin);
  }
  Symbol& symbol = symbols_[id];
  if (symbol.builtin != builtin) symbol.builtin = kNone;
  symbol.namesakes = std::max(symbol.namesakes, namesakes_.add(id, entry));
  return by_function_[function] = id;
}

SymbolId NameTable::append(Symbol symbol) {
  const auto id = static_cast<SymbolId>(symbols_.size());
  if (symbol.function == kNone) symbol.function = id;
  symbols_.push_back(std::move(symbol));
  return id;
}

SymbolId NameTable::native_function(ModuleId module, std::string_view name, ModuleId builtin) {
  const std::uint64_t hash = hash_words(std::hash<std::string_view>{}(name), module);
  const auto next = static_cast<SymbolId>(symbols_.size());
  const SymbolId id = symbol_ids_.find_or_add(
      hash, next,
      [&](SymbolId known) {
        const Symbol& symbol = symbols_[known];
        return symbol.module == module && symbol.name == name;
      },
      [&](SymbolId known) { return symbol_hashes_[known]; });
  if (id != next) return id;
  symbol_hashes_.resize(next);
  symbol_hashes_.push_back(hash);
  return append({.module = module, .name = std::string(name), .builtin = builtin});
}

SymbolId NameTable::placed_function(Symbol symbol) {
  const auto known = placed_ids_.find({symbol.module, symbol.name, symbol.place});
  if (known != placed_ids_.end()) return known->second;
  const Symbol& added = symbols_[append(std::move(symbol))];
  return placed_ids_[{added.module, added.name, added.place}] = added.function;
}

std::string_view NameTable::kept_file(LabelId file) {
  return *files_.insert(catalog_->labels[file]).first;
}

SymbolId NameTable::add_line(FrameId frame) {
  const Frame& entry = catalog_->frames[frame];
  const SymbolId function = symbol_of(entry.function);
  const std::string_view file = kept_file(catalog_->functions[entry.function].file);
  SymbolId& id = line_ids_[{function, entry.line, file}];
  if (id == kNone) {
    Symbol line = symbols_[function];
    line.namesakes = 1;
    line.place.file = file;
    line.place.line = entry.line;
    id = append(std::move(line));
  }
  by_frame_.resize(catalog_->frames.size());
  return by_frame_[frame] = id;
}

std::string_view NameTable::kind_at(SymbolId symbol) const {
  return symbols_[symbol].is_script() ? frame_kind(symbols_[symbol].language)
                                      : name_of(module_at(symbol).kind);
}

// A line that was sampled also names its function, unless another of that name starts there.
std::vector<SymbolId> NameTable::named(std::string_view function) const {
  std::vector<SymbolId> whole;
  std::set<SymbolId> by_line;
  for (SymbolId id = 1; id < symbols_.size(); ++id) {
    const Symbol& symbol = symbols_[id];
    if (symbol.function != id) {
      if (is_at_place(function, symbol, symbol.place.line)) by_line.insert(symbol.function);
    } else if (symbol.name == function || is_overload_of(symbol.name, function) ||
               is_at_place(function, symbol, symbol.place.first_line)) {
      whole.push_back(id);
    }
  }
  if (whole.empty()) whole.assign(by_line.begin(), by_line.end());
  return whole;
}

std::vector<SymbolId> NameTable::matching(std::string_view name) const {
  // A module's name, a file's and a function's may all hold colons, so each is tried as the
  // separator.
  std::vector<SymbolId> found = named(name);
  constexpr int kMostColons = 8;
  std::size_t colon = name.find(':');
  for (int i = 0; i < kMostColons && found.empty() && colon != std::string_view::npos; ++i) {
    const std::string_view home = name.substr(0, colon);
    const auto is_home = [&](ModuleId module) {
      return module != kNone && module_matches(home, modules_[module].kind, modules_[module].name);
    };
    found = named(name.substr(colon + 1));
    std::erase_if(found, [&](SymbolId id) {
      const Symbol& symbol = symbols_[id];
      return !is_home(symbol.module) && !is_home(symbol.builtin) &&
             !is_end_of_path(home, symbol.place.file) &&
             !(symbol.is_script() && home == kind_at(id));
    });
    colon = name.find(':', colon + 1);
  }
  return found;
}

std::vector<SymbolId> NameTable::find(std::string_view name) const {
  std::vector<SymbolId> found = matching(name);
  if (!found.empty()) return found;

  std::vector<std::string> known;
  known.reserve(symbols_.size());
  for (const Symbol& symbol : symbols_) {
    if (symbol.place.line == 0) known.push_back(symbol.name);
  }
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
