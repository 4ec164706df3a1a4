#include "daemon/helper/parse/source_frames.h"

#include <dwarf.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "common/error.h"
#include "daemon/helper/parse/debug_data.h"
#include "daemon/helper/parse/elf/demangle.h"
#include "daemon/model/catalog.h"

namespace kheat::code {
namespace {

constexpr std::size_t kLongestInlinedName = 1024;
constexpr std::size_t kMostFramesAtSite = 64;

struct SiteAddress {
  Dwarf_Addr address = 0;
  std::size_t index = 0;   // in the job's order
  Dwarf_Off function = 0;  // the entry of the subprogram that covers it, once that is found
};

std::vector<SiteAddress> site_addresses(const DebugData& data, const LocatingJob& job) {
  const auto kind = static_cast<ImageKind>(job.image.kind);
  Dwarf_Addr base = kind == ImageKind::vmlinux ? data.address_of("_stext", 0) : 0;
  std::vector<SiteAddress> sites;
  std::size_t next = 0;
  for (const FunctionSites& function : job.functions) {
    std::size_t index = std::exchange(next, next + function.sites.size());
    try {
      // The kernel lays out a module's sections as it sees fit, so offsets mean nothing in the
      // file.
      if (kind == ImageKind::module) {
        base = data.address_of(function.name, function.size) - function.offset;
      }
    } catch (const Error&) {
      continue;
    }
    for (const std::uint64_t offset : function.sites) sites.push_back({base + offset, index++});
  }
  std::ranges::sort(sites, {}, &SiteAddress::address);
  return sites;
}

class TextTable {
 public:
  explicit TextTable(std::vector<std::string>& texts) : texts_(texts) { number(""); }

  std::uint32_t number(const std::string& text) {
    const auto [entry, is_new] = numbers_.try_emplace(text, texts_.size());
    if (is_new) texts_.push_back(text);
    return entry->second;
  }

 private:
  std::vector<std::string>& texts_;
  std::unordered_map<std::string, std::uint32_t> numbers_;
};

// As the function's symbol would read, where the compiler has noted that.
std::string inlined_name(Dwarf_Die& inlined) {
  Dwarf_Attribute attribute{};
  for (const unsigned linkage : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const char* symbol = dwarf_formstring(dwarf_attr_integrate(&inlined, linkage, &attribute));
    if (symbol == nullptr || !std::string_view(symbol).starts_with('_')) continue;
    // In C, this is only another name for the assembler.
    const std::string plain = user::demangle(symbol, kLongestInlinedName);
    if (plain != symbol) return plain.substr(0, kLongestInlinedName);
  }
  // The name is out of reach if dwz has moved it to a file that several packages share.
  const char* name = dwarf_diename(&inlined);
  return std::string((name != nullptr ? name : kUnknownName).substr(0, kLongestInlinedName));
}

std::optional<Dwarf_Word> number_in(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number) != 0) return std::nullopt;
  return number;
}

// Finds the frames at the sites in one unit, in one walk over its entries.
class UnitLocator {
 public:
  // `sites` are in order of address.
  UnitLocator(Dwarf_Die unit, std::vector<SiteAddress> sites, TextTable& texts, Locations& found)
      : unit_(unit), sites_(std::move(sites)), texts_(texts), found_(found) {}

  void locate() {
    for (const SiteAddress& site : sites_) found_.sites[site.index].emplace_back();
    walk();
    for (const SiteAddress& site : sites_) add_running_line(site);
  }

 private:
  // Calls `visit` for the sites that an entry covers, and says if there were any.
  template <typename Visit>
  bool for_sites_in(Dwarf_Die& entry, Visit visit) {
    bool any = false;
    Dwarf_Addr base = 0;
    Dwarf_Addr from = 0;
    Dwarf_Addr to = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &from, &to)) > 0;) {
      // A function that the linker has dropped stays in DWARF, at address 0.
      if (from == 0) continue;
      for (auto site = std::ranges::lower_bound(sites_, from, {}, &SiteAddress::address);
           site != sites_.end() && site->address < to; ++site) {
        visit(*site);
        any = true;
      }
    }
    return any;
  }

  // An entry comes before those inside it, so each site gets its frames outermost first.
  void walk() {
    // Only outside C can a type, or a function that is not of interest, hold another function.
    const int language = dwarf_srclang(&unit_);
    const bool is_c = language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
    std::vector<std::pair<Dwarf_Die, Dwarf_Off>> unvisited{{unit_, 0}};
    while (!unvisited.empty()) {
      Dwarf_Die entry = unvisited.back().first;
      Dwarf_Off function = unvisited.back().second;
      unvisited.pop_back();
      const int tag = dwarf_tag(&entry);
      bool leads_on = tag == DW_TAG_compile_unit || tag == DW_TAG_lexical_block;
      if (tag == DW_TAG_subprogram) {
        function = dwarf_dieoffset(&entry);
        leads_on = for_sites_in(entry, [&](SiteAddress& site) {
          if (site.function == 0) site.function = function;
        });
      } else if (tag == DW_TAG_inlined_subroutine) {
        leads_on = add_inlined(entry, function);
      }
      if (is_c && !leads_on) continue;
      Dwarf_Die child{};
      for (int end = dwarf_child(&entry, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
        if (dwarf_haschildren(&child) > 0 || dwarf_tag(&child) == DW_TAG_inlined_subroutine) {
          unvisited.emplace_back(child, function);
        }
      }
    }
  }

  bool add_inlined(Dwarf_Die& inlined, Dwarf_Off function) {
    std::optional<SourceFrame> frame;
    return for_sites_in(inlined, [&](const SiteAddress& site) {
      std::vector<SourceFrame>& frames = found_.sites[site.index];
      if (site.function != function || frames.size() == kMostFramesAtSite) return;
      if (!frame) {
        int first_line = 0;
        dwarf_decl_line(&inlined, &first_line);
        frame = {texts_.number(inlined_name(inlined)), static_cast<std::uint32_t>(first_line)};
      }
      set_place(call_file(inlined), number_in(inlined, DW_AT_call_line).value_or(0), frames.back());
      frames.push_back(*frame);
    });
  }

  const char* call_file(Dwarf_Die& inlined) {
    Dwarf_Files* files = nullptr;
    const std::optional<Dwarf_Word> index = number_in(inlined, DW_AT_call_file);
    if (!index || dwarf_getsrcfiles(&unit_, &files, nullptr) != 0) return nullptr;
    return dwarf_filesrc(files, *index, nullptr, nullptr);
  }

  void add_running_line(const SiteAddress& site) {
    std::vector<SourceFrame>& frames = found_.sites[site.index];
    Dwarf_Line* line = dwarf_getsrc_die(&unit_, site.address);
    int number = 0;
    if (frames.size() < kMostFramesAtSite && line != nullptr && dwarf_lineno(line, &number) == 0) {
      set_place(dwarf_linesrc(line, nullptr, nullptr), static_cast<Dwarf_Word>(number),
                frames.back());
    }
    if (frames.size() == 1 && frames.front().line == 0) frames.clear();
  }

  void set_place(const char* file, Dwarf_Word line, SourceFrame& frame) {
    if (file == nullptr) return;
    const auto [known, is_new] = files_.try_emplace(file);
    if (is_new) known->second = texts_.number(whole_path(unit_, file));
    frame.file = known->second;
    frame.line = static_cast<std::uint32_t>(line);
  }

  Dwarf_Die unit_;
  std::vector<SiteAddress> sites_;
  TextTable& texts_;
  Locations& found_;
  std::unordered_map<const char*, std::uint32_t> files_;
};

}  // namespace

Locations locate_in_dwarf(int file, const LocatingJob& job) {
  const DebugData data(file);
  std::map<Dwarf_Off, std::pair<Dwarf_Die, std::vector<SiteAddress>>> units;
  std::optional<Dwarf_Die> unit;
  for (const SiteAddress& site : site_addresses(data, job)) {
    // Without an index of addresses, unit_at() passes over every unit.
    if (!unit || dwarf_haspc(&*unit, site.address) <= 0) unit = data.unit_at(site.address);
    if (!unit) continue;
    auto& [entry, sites] = units[dwarf_dieoffset(&*unit)];
    entry = *unit;
    sites.push_back(site);
  }

  Locations found;
  for (const FunctionSites& function : job.functions) {
    found.sites.resize(found.sites.size() + function.sites.size());
  }
  TextTable texts(found.texts);
  for (auto& [offset, entry] : units) {
    UnitLocator(entry.first, std::move(entry.second), texts, found).locate();
  }
  return found;
}

}  // namespace kheat::code
