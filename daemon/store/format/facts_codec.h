#pragma once

#include <cstddef>
#include <vector>

#include "daemon/model/host_facts.h"
#include "daemon/store/format/columns.h"
#include "daemon/store/format/limits.h"

namespace kheat {

// Writes or reads the facts of one block's windows, in order. A fact is spelt out unless the window
// before had it in the same place.
class FactsCodec {
 public:
  // Throws BlockTooLarge.
  void write(const HostFacts& facts, ColumnWriter& out);
  // Throws DamagedBlock.
  HostFacts read(ColumnReader& in);

 private:
  std::vector<Fact> last_;
  std::size_t room_ = limits::kFacts;
  std::size_t text_room_ = limits::kPayloadBytes;
};

}  // namespace kheat
