#include "daemon/symbols/kernel/owners/core_owners.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <map>
#include <set>

#include "daemon/symbols/kernel/owners/function_sources.h"
#include "daemon/symbols/kernel/owners/source_owners.h"

namespace kheat {
namespace {

// A name is weaker evidence than a mark, so it speaks for no more functions than these beside it.
constexpr std::size_t kReachOfAName = 40;
// Some files have a second run of functions, in a section of cold or special code. Kernels that
// are in link order have up to 1.1 runs for each file.
constexpr double kMostRunsPerFile = 1.5;

// A file or a folder that functions are placed in.
struct Source {
  std::string_view path;
  Owner owner;
};

std::string_view common_folder(std::string_view a, std::string_view b) {
  const std::string_view common(a.begin(), std::ranges::mismatch(a, b).in1);
  return common.substr(0, common.rfind('/') + 1);
}

std::string_view top_folder(std::string_view path) { return path.substr(0, path.find('/')); }

bool same_subsystem(const Owner& a, const Owner& b) {
  return a.subsystem == b.subsystem && a.shared == b.shared;
}

// The compiler's copy of a function, such as "f.constprop.0", is often of one in a header. It can
// then be in any file, and says nothing about its neighbours.
enum class Names : std::uint8_t { plain, of_copies };

// The steps of CoreOwners, over the functions in the order of their addresses.
class Placement {
 public:
  Placement(const KernelSymbols& symbols, const CoreLayout& layout, const SourceMarks& marks,
            const BuiltinList& builtins)
      : symbols_(symbols),
        layout_(layout),
        marks_(marks),
        builtins_(builtins),
        places_(symbols.size()) {}

  // Returns false, and places nothing, if the marks are not in link order.
  bool place_marked() {
    for (const auto& [path, file] : marks_.files) {
      for (const std::uint32_t offset : file.offsets) {
        if (const auto index = symbols_.index_of(offset)) places_[*index] = {source(path)};
      }
    }
    if (is_mixed()) {
      std::ranges::fill(places_, Place{});
      return false;
    }
    fill_files();
    place_marked_by_name();
    fill_files();
    return true;
  }

  void place_named(Names which) {
    for_each_gap([&](std::size_t first, std::size_t end, const Place* left, const Place* right) {
      const bool is_enclosed = left != nullptr && right != nullptr && is_ordered(first);
      const std::string_view before = is_enclosed ? top_folder(left->source->path) : "";
      const std::string_view after = is_enclosed ? top_folder(right->source->path) : "";
      // Whole folders without a mark may lie between two different ones.
      const bool may_be_elsewhere = !is_enclosed || (before != after && which == Names::plain);
      for (std::size_t i = first; i < end; ++i) {
        const std::string_view name = symbols_.at(i).name;
        if ((name.find('.') != std::string_view::npos) != (which == Names::of_copies)) continue;
        const std::string_view path = usual_source_of(name);
        const std::string_view top = top_folder(path);
        if (!path.empty() && (may_be_elsewhere || top == before || top == after)) {
          places_[i] = {source(path), true};
        }
      }
    });
  }

  void place_between() {
    for_each_gap([&](std::size_t first, std::size_t end, const Place* left, const Place* right) {
      if (left == nullptr || right == nullptr) return;
      if ((left->by_name || right->by_name) &&
          (end - first > kReachOfAName || !is_ordered(first))) {
        return;
      }
      fill(first, end, between(*left->source, *right->source));
    });
  }

  Owner owner_at(std::size_t index) const {
    const KernelFunction function = symbols_.at(index);
    if (const Owner owner = owner_in_any_file(function.name); owner != Owner{}) return owner;
    if (layout_.locks.holds(function.offset)) return {.shared = true};
    if (places_[index].source != nullptr) return places_[index].source->owner;
    return layout_.entry.holds(function.offset) ? Owner{Subsystem::entry} : Owner{};
  }

 private:
  struct Place {
    const Source* source = nullptr;
    bool by_name = false;
  };

  const Source* source(std::string_view path) {
    const auto [entry, is_new] = sources_.try_emplace(path);
    if (is_new) {
      const auto file = marks_.files.find(std::string(path));
      const bool is_marked = file != marks_.files.end();
      entry->second = {
          path, builtins_.owner_of(path, is_marked ? file->second.module : std::string_view())};
    }
    return &entry->second;
  }

  bool is_ordered(std::size_t index) const {
    return symbols_.at(index).offset < layout_.unordered_from;
  }

  // Visits each run of functions that have no place, with the places on either side of it. There is
  // none beyond the edge of a section.
  template <typename Visit>
  void for_each_gap(Visit visit) {
    for (std::size_t first = 0; first < places_.size(); ++first) {
      if (places_[first].source != nullptr) continue;
      std::size_t end = first + 1;
      while (end < places_.size() && places_[end].source == nullptr && !starts_section(end)) ++end;
      const bool has_left = first > 0 && !starts_section(first);
      const bool has_right = end < places_.size() && !starts_section(end);
      visit(first, end, has_left ? &places_[first - 1] : nullptr,
            has_right ? &places_[end] : nullptr);
      first = end - 1;
    }
  }

  bool starts_section(std::size_t index) const {
    const auto edge = std::ranges::upper_bound(layout_.edges, symbols_.at(index - 1).offset);
    return edge != layout_.edges.end() && *edge <= symbols_.at(index).offset;
  }

  void fill(std::size_t first, std::size_t end, const Source* source) {
    for (std::size_t i = first; i < end; ++i) places_[i] = {source};
  }

  void fill_files() {
    for_each_gap([&](std::size_t first, std::size_t end, const Place* left, const Place* right) {
      if (left != nullptr && right != nullptr && left->source == right->source) {
        fill(first, end, left->source);
      }
    });
  }

  // Only a name that one function has, and one file claims, says where that function is.
  void place_marked_by_name() {
    struct Claim {
      std::string_view path;
      std::size_t index = 0;
      std::size_t matches = 0;
    };
    boost::unordered_flat_map<std::string_view, Claim, std::hash<std::string_view>> claims;
    for (const auto& [path, file] : marks_.files) {
      for (const std::string& name : file.functions) {
        const auto [claim, is_new] = claims.try_emplace(name, Claim{path});
        if (claim->second.path != path) claim->second.matches = 2;
      }
    }
    for (std::size_t i = 0; i < places_.size() && !claims.empty(); ++i) {
      if (const auto claim = claims.find(symbols_.at(i).name); claim != claims.end()) {
        claim->second.index = i;
        ++claim->second.matches;
      }
    }
    for (const auto& [name, claim] : claims) {
      if (claim.matches != 1) continue;
      Place& place = places_[claim.index];
      if (place.source == nullptr) place = {source(claim.path)};
    }
  }

  bool is_mixed() const {
    std::size_t runs = 0;
    const Source* last = nullptr;
    for (const Place& place : places_) {
      if (place.source == nullptr || place.source == last) continue;
      last = place.source;
      ++runs;
    }
    return static_cast<double>(runs) > kMostRunsPerFile * static_cast<double>(sources_.size());
  }

  const Source* between(const Source& left, const Source& right) {
    if (&left == &right || (left.owner == right.owner && !left.owner.builtin.empty())) return &left;
    const std::string_view folder = common_folder(left.path, right.path);
    // Its folders belong to many subsystems, and a small one may have no mark.
    if (folder == "drivers/") return nullptr;
    const Source* shared = source(folder);
    const bool agree =
        same_subsystem(left.owner, shared->owner) && same_subsystem(right.owner, shared->owner);
    return agree ? shared : nullptr;
  }

  const KernelSymbols& symbols_;
  const CoreLayout& layout_;
  const SourceMarks& marks_;
  const BuiltinList& builtins_;
  std::map<std::string_view, Source> sources_;
  std::vector<Place> places_;  // by function
};

}  // namespace

CoreOwners::CoreOwners(const KernelSymbols& symbols, const CoreLayout& layout,
                       const SourceMarks& marks, const BuiltinList& builtins) {
  Placement placement(symbols, layout, marks, builtins);
  in_link_order_ = placement.place_marked();
  placement.place_named(Names::plain);
  if (in_link_order_) placement.place_between();
  placement.place_named(Names::of_copies);

  Owner last;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const Owner owner = placement.owner_at(i);
    if (owner == Owner{}) ++open_functions_;
    if (owner == last) continue;
    last = owner;
    const std::string text = owner_text(owner);
    const auto number = std::ranges::find(texts_, text) - texts_.begin();
    if (number == std::ssize(texts_)) texts_.push_back(text);
    runs_.push_back({symbols.at(i).offset, static_cast<std::uint32_t>(number)});
  }
  runs_.shrink_to_fit();
}

std::string_view CoreOwners::find(std::uint32_t offset) const {
  const auto after = std::ranges::upper_bound(runs_, offset, {}, &Run::offset);
  return after == runs_.begin() ? std::string_view() : texts_[(after - 1)->owner];
}

std::size_t CoreOwners::builtins() const {
  std::set<std::string_view> names;
  for (const std::string& text : texts_) names.insert(parse_owner(text).builtin);
  names.erase("");
  return names.size();
}

}  // namespace kheat
