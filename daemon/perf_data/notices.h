#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/model/event.h"

namespace kheat::perf {

// What `kheat events` says about the reading of a file, such as which builds were not found.
class Notices {
 public:
  // Any text will do. Only the first 500 notices are kept.
  void add(const std::string& name, std::map<std::string, std::string> details);

  std::vector<Event> dated(WallTime time) const;

 private:
  std::vector<Event> events_;
  std::size_t left_out_ = 0;
};

}  // namespace kheat::perf
