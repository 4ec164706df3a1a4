#include "daemon/query/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/filter.h"

namespace kheat {
namespace {

// "ns::f(int) const" without its parameters.
bool is_overload_of(std::string_view symbol, std::string_view name) {
  return symbol.size() > name.size() && symbol.starts_with(name) && symbol[name.size()] == '(';
}

// "docker:0123456789ab", if this part of a cgroup's path is a container's.
std::optional<std::string> container_title(std::string_view part, std::string_view parent) {
  constexpr std::size_t kIdLength = 64;
  constexpr std::size_t kShortIdLength = 12;
  if (part.ends_with(".scope")) part.remove_suffix(6);
  if (part.size() < kIdLength) return std::nullopt;
  const std::string_view id = part.substr(part.size() - kIdLength);
  if (id.find_first_not_of("0123456789abcdef") != std::string_view::npos) return std::nullopt;

  std::string_view runtime = part.substr(0, part.size() - kIdLength);
  if (runtime.ends_with('-')) runtime.remove_suffix(1);
  if (runtime.empty()) runtime = parent == "docker" ? "docker" : "container";
  if (runtime == "libpod") runtime = "podman";
  if (runtime == "cri-containerd") runtime = "containerd";
  return fmt::format("{}:{}", runtime, id.substr(0, kShortIdLength));
}

}  // namespace

void NameTable::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  by_image_.assign(catalog.images.size(), kNone);
  by_function_.assign(catalog.functions.size(), kNone);
}

ModuleId NameTable::add_module(ImageId image) {
  if (image == kNone) return kNone;
  const Image& entry = catalog_->images[image];
  const std::string key =
      std::string{static_cast<char>(entry.kind), entry.kernel ? 'k' : 'u'} + entry.name;
  ModuleId& id = module_ids_[key];
  if (id == kNone) {
    id = static_cast<ModuleId>(modules_.size());
    modules_.push_back({entry.kind, entry.kernel, entry.name});
    symbol_ids_.emplace_back();
  }
  return by_image_[image] = id;
}

SymbolId NameTable::add_symbol(FunctionId function) {
  if (function == kNone) return kNone;
  const Function& entry = catalog_->functions[function];
  const ModuleId module = module_of(entry.image);
  const std::string made_up = entry.name.empty() ? catalog_->display_name(function) : std::string();
  const std::string& name = entry.name.empty() ? made_up : entry.name;

  auto& ids = symbol_ids_[module];
  auto known = ids.find(name);
  if (known == ids.end()) {
    symbols_.push_back({module, name});
    known = ids.emplace(symbols_.back().name, static_cast<SymbolId>(symbols_.size() - 1)).first;
  }
  return by_function_[function] = known->second;
}

std::vector<SymbolId> NameTable::matching(std::string_view name) const {
  const auto named = [&](std::string_view function, std::optional<std::string_view> pattern) {
    std::vector<SymbolId> found;
    for (SymbolId id = 1; id < symbols_.size(); ++id) {
      const std::string& symbol = symbols_[id].name;
      if (symbol != function && !is_overload_of(symbol, function)) continue;
      const Module& module = module_at(id);
      if (!pattern || module_matches(*pattern, module.kind, module.name)) found.push_back(id);
    }
    return found;
  };
  // Both a module's name and a function's may hold colons, so each is tried as the divide.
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

std::string cgroup_title(std::string_view path) {
  if (path.empty()) return std::string(kUnknownName);
  const std::vector<std::string_view> parts = split(path, '/');
  for (std::size_t i = parts.size(); i-- > 0;) {
    if (auto title = container_title(parts[i], i > 0 ? parts[i - 1] : "")) return *title;
    for (const std::string_view type : {".service", ".scope", ".socket", ".mount", ".swap"}) {
      if (parts[i].ends_with(type)) return std::string(parts[i]);
    }
  }
  return std::string(path.ends_with(".slice") ? parts.back() : path);
}

const std::string& thread_title(const Catalog& catalog, ThreadId thread) {
  static const std::string unknown(kUnknownName);
  const Thread& entry = catalog.threads[thread];
  const LabelId name = entry.name != kNone ? entry.name : entry.process_name;
  return name != kNone ? catalog.labels[name] : unknown;
}

}  // namespace kheat
