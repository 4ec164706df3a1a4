#include "daemon/symbols/kernel/kallsyms.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/kernel/modules/proc_modules.h"

namespace kheat {

void KallsymsParser::take(std::string_view line) {
  // "ffffffffc0a01230 t nft_do_chain\t[nf_tables]"
  const std::size_t space = line.find(' ');
  const auto address = parse_integer<std::uint64_t>(line.substr(0, space), 16);
  if (!address || space == std::string_view::npos || line.size() < space + 4 ||
      line[space + 2] != ' ') {
    if (!trim(line).empty()) ++result_.bad_lines;
    return;
  }
  const char type = line[space + 1];
  const bool weak = type == 'w' || type == 'W';
  const std::string_view rest = trim(line.substr(space + 3));
  if (rest == "__start___bug_table") result_.layout.bugs_start = *address;
  if (rest == "__stop___bug_table") result_.layout.bugs_end = *address;
  // On arm64 the end of the text is listed as the start of the data.
  if (*address == 0 || !(weak || type == 't' || type == 'T' || rest == "_etext")) return;

  if (!rest.ends_with(']')) {
    if (rest.find('\t') == std::string_view::npos) {
      take_core(*address, rest, weak);
    } else {
      ++result_.bad_lines;
    }
    return;
  }
  const std::size_t bracket = rest.rfind('[');
  if (bracket == std::string_view::npos) return;
  take_tagged({*address, std::string(trim(rest.substr(0, bracket))), weak},
              rest.substr(bracket + 1, rest.size() - bracket - 2));
}

void KallsymsParser::take_core(std::uint64_t address, std::string_view name, bool weak) {
  CoreLayout& layout = result_.layout;
  if (layout.text_start == 0) {
    if (!at_last_address_.empty() && at_last_address_.back().address != address) {
      at_last_address_.clear();
    }
    at_last_address_.push_back({address, std::string(name), weak});
    if (name != "_stext") return;
    layout.text_start = address;
    for (const ListedSymbol& alias : at_last_address_) {
      core_.add(0, KernelSymbols::kUpToNext, alias.name, alias.weak);
    }
    return;
  }
  // Init text lies past _etext. It was freed at boot, and other code may have its addresses now.
  if (address < layout.text_start ||
      address - layout.text_start > std::numeric_limits<std::int32_t>::max() ||
      layout.text_end != 0) {
    return;
  }
  if (name == "_etext") layout.text_end = address;
  const auto offset = static_cast<std::uint32_t>(address - layout.text_start);
  if (name.ends_with("_text_start") || name.ends_with("_text_end")) {
    take_section_label(offset, name);
  }
  core_.add(offset, KernelSymbols::kUpToNext, name, weak);
}

void KallsymsParser::take_section_label(std::uint32_t offset, std::string_view name) {
  CoreLayout& layout = result_.layout;
  if (!name.starts_with("__")) return;
  layout.edges.push_back(offset);
  if (name == "__entry_text_start") layout.entry.start = offset;
  if (name == "__entry_text_end") layout.entry.end = offset;
  if (name == "__lock_text_start") layout.locks.start = offset;
  if (name == "__lock_text_end") layout.locks.end = offset;
  if (name == "__noinstr_text_start" || name == "__sched_text_start") {
    layout.unordered_from = std::min(layout.unordered_from, offset);
  }
}

void KallsymsParser::take_tagged(ListedSymbol symbol, std::string_view tag) {
  if (tag == "bpf" || tag.starts_with("__builtin__")) {
    // Programs are asked for by id, which gives their sizes too.
    if (!symbol.name.starts_with("bpf_prog_") && !symbol.name.starts_with("__cfi_")) {
      result_.trampolines.push_back(std::move(symbol));
    }
  } else if (result_.modules) {
    (*result_.modules)[std::string(tag)].push_back(std::move(symbol));
  }
}

Kallsyms KallsymsParser::finish(std::string build_id) {
  const CoreLayout& layout = result_.layout;
  if (layout.text_end > layout.text_start) {
    core_.finish(static_cast<std::uint32_t>(layout.text_end - layout.text_start));
    KernelUnit unit{{ImageKind::vmlinux, true, "vmlinux", std::move(build_id)}, std::move(core_)};
    result_.core = {.start = layout.text_start,
                    .end = layout.text_end,
                    .unit = std::make_shared<KernelUnit>(std::move(unit))};
  }
  return std::move(result_);
}

Kallsyms read_kallsyms(bool with_modules) {
  const MonoTime began = mono_now();
  KallsymsParser parser(with_modules);
  for_each_line("/proc/kallsyms", [&](std::string_view line) { parser.take(line); });
  Kallsyms listed = parser.finish(build_id_in_notes(read_file("/sys/kernel/notes").value_or("")));
  listed.read_from = began;
  listed.read_until = mono_now();
  return listed;
}

}  // namespace kheat
