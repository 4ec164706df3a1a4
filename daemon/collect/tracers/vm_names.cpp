#include "daemon/collect/tracers/vm_names.h"

#include <vector>

#include "common/text.h"

namespace kheat {
namespace {

// QEMU separates options with commas, and writes a literal comma as two.
std::vector<std::string> qemu_options(std::string_view text) {
  std::vector<std::string> options(1);
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != ',') {
      options.back() += text[at];
    } else if (text.substr(at).starts_with(",,")) {
      options.back() += text[at++];
    } else {
      options.emplace_back();
    }
  }
  return options;
}

std::string name_in_qemu_option(std::string_view value) {
  const std::vector<std::string> options = qemu_options(value);
  for (const std::string& option : options) {
    if (option.starts_with("guest=")) return option.substr(option.find('=') + 1);
  }
  return options.front().find('=') == std::string::npos ? options.front() : "";
}

// systemd spells a dash in a unit's name as \x2d.
std::string unescaped_unit(std::string_view name) {
  std::string text;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const auto byte = name.substr(at).starts_with("\\x") && at + 4 <= name.size()
                          ? parse_integer<unsigned char>(name.substr(at + 2, 2), 16)
                          : std::nullopt;
    text += byte ? static_cast<char>(*byte) : name[at];
    if (byte) at += 3;
  }
  return text;
}

// libvirt calls a machine "qemu-ID-NAME".
std::string without_libvirt_prefix(std::string machine) {
  constexpr std::string_view kDriver = "qemu-";
  const std::size_t dash = machine.find_first_not_of("0123456789", kDriver.size());
  if (machine.starts_with(kDriver) && dash != std::string::npos && machine[dash] == '-') {
    machine.erase(0, dash + 1);
  }
  return machine;
}

}  // namespace

std::string vm_name_in_arguments(std::string_view arguments) {
  const std::vector<std::string_view> words = split(arguments, '\0');
  std::string name;
  // The last piece is empty, or a word that was cut short.
  for (std::size_t i = 1; i + 2 < words.size(); ++i) {
    if (words[i] == "-name" || words[i] == "--name") {
      if (std::string given = name_in_qemu_option(words[i + 1]); !given.empty()) name = given;
    } else if (words[i] == "--id" && words[0].find("firecracker") != std::string_view::npos) {
      name = words[i + 1];
    }
  }
  return name;
}

std::string vm_name_in_cgroup(std::string_view path) {
  constexpr std::string_view kMachine = "machine-";
  std::string unit;
  std::string plain;
  for (const std::string_view part : split(path, '/')) {
    const std::string_view stem = part.substr(0, part.rfind('.'));
    if (part.starts_with(kMachine) && part.ends_with(".scope")) {
      return without_libvirt_prefix(unescaped_unit(stem.substr(kMachine.size())));
    }
    if (part == "user.slice" || part == "init.scope" || part.starts_with('[')) return {};
    if (part.ends_with(".scope") || part.ends_with(".service")) {
      unit = unescaped_unit(stem);
    } else if (!part.ends_with(".slice") && !part.starts_with("vcpu") && part != "emulator") {
      plain = part;
    }
  }
  return unit.empty() ? plain : unit;
}

}  // namespace kheat
