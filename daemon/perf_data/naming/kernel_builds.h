#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/modules/proc_modules.h"
#include "daemon/perf_data/naming/sources.h"
#include "daemon/symbols/kernel/kallsyms.h"

namespace kheat::perf {

// The core kernel or a module, as the recording has it.
struct RecordedImage {
  std::string name;
  std::string path;  // of its file, if perf found one
  std::string build_id;
  std::uint64_t start = 0;  // for the core kernel, the address of `label`
  std::uint64_t end = 0;    // its code ends here at the latest
  std::string label;        // "_text"
};

// Finds symbols that are known to be a recorded kernel's, and moves them to its addresses.
//
// One build of the core kernel has one layout, which a boot only shifts. So any list of its symbols
// will do, if it is of that build. The same holds for each module by itself, but modules lie
// wherever they happened to be loaded: a list from another boot, such as the one in perf's cache,
// says nothing about them. A module is named only by its own build-id, or from a list of the very
// load that was recorded.
class KernelBuilds {
 public:
  KernelBuilds(const Sources& sources, RecordedImage core);

  // Its `core` is absent if no symbols are known. Notes why.
  Kallsyms core_symbols();
  // The same for a module. If it has no build-id and is still loaded, it gets that of the load.
  std::optional<CodeRegion> module_symbols(RecordedImage& module);
  // Whether the module is in the running kernel, and has been since before the recording.
  bool is_still_loaded(const RecordedImage& module);

 private:
  // A list of symbols, and where it has the recording's label.
  struct List {
    Kallsyms symbols;
    std::uint64_t label_address = 0;
    std::vector<ListedModule> modules;
  };

  List read_list(const std::string& kallsyms, const std::string& modules = {}) const;
  List list_of(const user::KernelFileCode& code) const;
  std::optional<user::KernelFileCode> read_build(const RecordedImage& image, std::string& problem);
  const List& running();
  const List& saved();
  bool is_this_boot();
  bool is_this_build();
  std::string why_not_running(const std::string& what);

  Sources sources_;
  RecordedImage core_;
  std::string running_build_;
  std::optional<List> running_, saved_;
};

}  // namespace kheat::perf
