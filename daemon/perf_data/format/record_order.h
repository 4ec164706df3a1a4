#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "daemon/perf_data/format/perf_file.h"

namespace kheat::perf {

// Reads the records of a file twice: as they were written, and then in the order of their times.
//
// perf copies one CPU's ring after another, so a sample can come well before the record of the
// mapping that it hit. perf marks how far that disorder reaches, but old releases, --threads and
// --overwrite do not. So the first reading measures it: for each stretch of the file, it notes the
// earliest time that any later record has. The second holds a record back only until that time has
// passed it. The order is therefore exact, and memory follows the disorder and not the file's size.
class RecordOrder {
 public:
  using Visit = std::function<void(const Record&)>;

  static constexpr std::size_t kMostHeldBytes = std::size_t{2} << 30U;

  // The file must outlive it.
  explicit RecordOrder(PerfFile& file) : file_(file) {}

  // Completes the file's header from perf's own records, and visits the kernel's. In a file that is
  // being salvaged, it ends at the first that is damaged, or that `visit` finds Malformed.
  void survey(const Visit& visit);
  // Visits the same records, by time. Those of one time keep their order.
  void replay(const Visit& visit);

 private:
  PerfFile& file_;
  std::uint64_t records_ = 0;
  std::vector<std::int64_t> earliest_;  // by stretch: of its records and of all that follow
};

}  // namespace kheat::perf
