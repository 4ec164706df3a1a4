#pragma once

#include "client/tui/screen.h"
#include "kheat/v1/why.pb.h"

namespace kheat {

// The verdict of `kheat why` as its titles, and a line for each of the worst findings. Another
// screen leads with it.
class VerdictScreen : public Screen {
 public:
  std::vector<Exchange> ask(const Question& question) override;
  Page page(Room room, WallTime now) const override;

 private:
  v1::Filter filter_;
  v1::WhyAnswer answer_;
};

}  // namespace kheat
