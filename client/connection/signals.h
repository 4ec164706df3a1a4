#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "common/unique_fd.h"

namespace kheat {

// While it lives, these signals make a descriptor readable instead of having their usual effect.
// One at a time.
class SignalPipe {
 public:
  explicit SignalPipe(std::initializer_list<int> signals);
  ~SignalPipe();
  SignalPipe(const SignalPipe&) = delete;
  SignalPipe& operator=(const SignalPipe&) = delete;

  // Waits until a signal comes, another descriptor is readable, or the time (-1: none) runs out.
  void wait(std::initializer_list<int> others, int milliseconds = -1) const;

  // The oldest signal that has not been taken yet.
  std::optional<int> take();

 private:
  UniqueFd read_end_;
  UniqueFd write_end_;
  std::vector<std::pair<int, struct sigaction>> before_;
};

}  // namespace kheat
