#pragma once

#include <chrono>
#include <future>
#include <stdexcept>
#include <thread>

// Waits for tests. One that is not over in time throws, which fails its test.
namespace kheat {

inline constexpr std::chrono::seconds kPatience{60};

template <typename Future>
auto in_time(Future future) {
  if (future.wait_for(kPatience) != std::future_status::ready) {
    throw std::runtime_error("the test waited too long");
  }
  return future.get();
}

template <typename Condition>
void wait_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("the test waited too long");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace kheat
