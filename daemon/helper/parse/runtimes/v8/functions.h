#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/helper/parse/runtimes/v8/heap.h"
#include "daemon/helper/parse/runtimes/v8/script_lines.h"
#include "daemon/helper/parse/runtimes/v8/v8.h"

namespace kheat::user::v8 {

struct Script {
  std::string file;
  std::int32_t first_line = 1;
  std::optional<ScriptLines> lines;
};

// A function of a script. Positions count characters from the start of the script.
struct Function {
  Tagged shared = 0;
  std::uint64_t stamp = 0;
  std::string name;
  std::shared_ptr<Script> script;
  std::int32_t start = 0;
  std::int32_t end = 0;

  // 0 if it is not known, or the position is not in this function.
  std::uint32_t line_at(std::int64_t position) const;
};

// Reads functions, and remembers their scripts.
class Functions {
 public:
  Functions(const Build& build, const Version& version, LineCounts& line_counts)
      : build_(build), version_(version), line_counts_(line_counts) {}

  // Throws BadMemory unless the function is alive. V8 does not clear what it frees, so a dead
  // function can look whole, and yet point at the name of one that was made since.
  Function read(Heap& heap, Tagged shared);
  // Its bytecode array, or 0 if V8 has dropped that.
  Tagged bytecode_of(Heap& heap, Tagged shared) const;

 private:
  std::uint64_t isolate_of(const ProcessMemory& memory, Tagged object) const;
  Tagged script_list_of(Heap& heap, Tagged script);
  void expect_alive(Heap& heap, Tagged script, std::int32_t id);
  std::shared_ptr<Script> read_script(Heap& heap, Tagged script, std::int32_t id);
  void read_scope(Heap& heap, Function& function) const;

  const Build& build_;
  const Version& version_;
  LineCounts& line_counts_;
  std::uint64_t isolate_scripts_ = version_.isolate_scripts;
  std::map<std::pair<Tagged, std::int32_t>, std::shared_ptr<Script>> scripts_;
};

}  // namespace kheat::user::v8
