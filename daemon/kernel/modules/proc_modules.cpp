#include "daemon/kernel/modules/proc_modules.h"

#include <elf.h>
#include <fmt/format.h>

#include "common/text.h"
#include "daemon/base/byte_reader.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

std::optional<std::uint64_t> parse_address(std::string_view text) {
  if (!text.starts_with("0x")) return std::nullopt;
  return parse_integer<std::uint64_t>(text.substr(2), 16);
}

std::optional<ListedModule::State> parse_module_state(std::string_view word) {
  if (word == "Live") return ListedModule::State::live;
  if (word == "Loading") return ListedModule::State::loading;
  if (word == "Unloading") return ListedModule::State::unloading;
  return std::nullopt;
}

// "nf_tables 303104 2 nft_chain_nat,[permanent], Live 0xffffffffc0a00000 (OE+)"
std::optional<ListedModule> parse_module_line(std::string_view line) {
  constexpr std::size_t kAddressLength = 18;
  const auto words = split_words(line);
  if (words.size() < 6 || words[5].size() != kAddressLength) return std::nullopt;
  const auto size = parse_integer<std::uint64_t>(words[1]);
  const auto state = parse_module_state(words[4]);
  const auto address = parse_address(words[5]);
  if (!size || !state || !address) return std::nullopt;

  ListedModule module{.name = std::string(words[0]),
                      .size = *size,
                      .use_count = parse_integer<int>(words[2]),
                      .state = *state,
                      .address = *address};
  for (const std::string_view holder : split(words[3], ',')) {
    if (!holder.empty() && holder != "-" && holder[0] != '[') module.holders.emplace_back(holder);
  }
  for (const char flag : words.size() > 6 ? words[6] : std::string_view()) {
    if (flag >= 'A' && flag <= 'Z') module.taint += flag;
  }
  return module;
}

}  // namespace

ModuleList parse_proc_modules(std::string_view text) {
  ModuleList list;
  for (const std::string_view line : split(text, '\n')) {
    if (trim(line).empty()) continue;
    if (auto module = parse_module_line(line)) {
      list.modules.push_back(std::move(*module));
    } else {
      ++list.bad_lines;
    }
  }
  return list;
}

std::uint64_t module_section_address(const std::string& root, const std::string& module,
                                     const std::string& section) {
  const auto text = read_file(fmt::format("{}/sys/module/{}/sections/{}", root, module, section));
  return text ? parse_address(trim(*text)).value_or(0) : 0;
}

std::map<std::string, std::string> module_details(const std::string& root,
                                                  const std::string& module) {
  const auto content = [&](const char* file) {
    return read_file(fmt::format("{}/sys/module/{}/{}", root, module, file)).value_or("");
  };
  std::map<std::string, std::string> details;
  for (const char* file : {"version", "srcversion", "taint"}) {
    details[file] = valid_utf8(trim(content(file)));
  }
  details["build_id"] = build_id_in_notes(content("notes/.note.gnu.build-id"));
  std::erase_if(details, [](const auto& entry) { return entry.second.empty(); });
  return details;
}

std::string build_id_in_notes(std::string_view notes) {
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto note = ByteReader(notes).read<Elf64_Nhdr>();
    const std::size_t value = sizeof(note) + padded(note.n_namesz);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(note)).starts_with("GNU")) {
      return to_hex(notes.substr(value, note.n_descsz));
    }
    notes.remove_prefix(std::min(notes.size(), value + padded(note.n_descsz)));
  }
  return {};
}

}  // namespace kheat
