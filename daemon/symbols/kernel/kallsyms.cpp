#include "daemon/symbols/kernel/kallsyms.h"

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
  if (text_start_ == 0) {
    if (!at_last_address_.empty() && at_last_address_.back().address != address) {
      at_last_address_.clear();
    }
    at_last_address_.push_back({address, std::string(name), weak});
    if (name != "_stext") return;
    text_start_ = address;
    for (const ListedSymbol& alias : at_last_address_) {
      core_.add(0, KernelSymbols::kUpToNext, alias.name, alias.weak);
    }
    return;
  }
  // Init text lies past _etext. It was freed at boot, and other code may have its addresses now.
  if (address < text_start_ || address - text_start_ > std::numeric_limits<std::int32_t>::max() ||
      text_end_ != 0) {
    return;
  }
  if (name == "_etext") text_end_ = address;
  core_.add(static_cast<std::uint32_t>(address - text_start_), KernelSymbols::kUpToNext, name,
            weak);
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
  if (text_end_ > text_start_) {
    core_.finish(static_cast<std::uint32_t>(text_end_ - text_start_));
    KernelUnit unit{{ImageKind::vmlinux, true, "vmlinux", std::move(build_id)}, std::move(core_)};
    result_.core = {.start = text_start_,
                    .end = text_end_,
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
