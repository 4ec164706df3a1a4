#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What /proc/modules and /sys/module say. `root` is put before each path.
namespace kheat {

struct ListedModule {
  enum class State { live, loading, unloading };

  std::string name;
  std::uint64_t size = 0;            // of all its memory, which need not be one range
  std::optional<int> use_count;      // absent without CONFIG_MODULE_UNLOAD
  std::vector<std::string> holders;  // the modules that depend on it
  State state = State::live;
  std::uint64_t address = 0;  // of its text; 0 when hidden
  std::string taint;

  bool operator==(const ListedModule&) const = default;
};

struct ModuleList {
  std::vector<ListedModule> modules;
  std::size_t bad_lines = 0;
};

ModuleList parse_proc_modules(std::string_view text);

// Where one of a module's sections starts. 0 if that is hidden, or there is no such section.
std::uint64_t module_section_address(const std::string& root, const std::string& module,
                                     const std::string& section);

// Those of build_id, version, srcversion and taint that the module has.
std::map<std::string, std::string> module_details(const std::string& root,
                                                  const std::string& module);

// The GNU build-id among some ELF notes, in hex. Empty if there is none.
std::string build_id_in_notes(std::string_view notes);

}  // namespace kheat
