#pragma once

#include <chrono>
#include <future>
#include <stdexcept>
#include <thread>

// Waits for tests. Each has a deadline, so a fault fails its test and does not hang it.
namespace kheat {

inline constexpr std::chrono::seconds kPatience{60};

template <typename Future>
auto in_time(Future future) {
  if (future.wait_for(kPatience) != std::future_status::ready) {
    throw std::runtime_error("the test waited too long");
  }
  return future.get();
}

// Whether the condition comes true in time.
template <typename Condition>
[[nodiscard]] bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace kheat
