#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

// What the kernel counts about the host anyway, and findings need beside the samples.
namespace kheat {

// The numbers are stored in history, and a later release may add some.
enum class FactKind : std::uint8_t {
  // The nanoseconds in which some task waited for it.
  cpu_pressure,
  memory_pressure,
  io_pressure,
  // How many there were.
  context_switches,
  forks,  // of processes and threads
  interrupts,
  // The subject is a cgroup with a CPU quota, and the value is in nanoseconds.
  throttled,  // its tasks were kept from running, summed over CPUs
  // The subject is a clocksource, and the value is the nanoseconds for which it was in use.
  clocksource,
};

struct Fact {
  FactKind kind = FactKind::cpu_pressure;
  std::string subject;

  auto operator<=>(const Fact&) const = default;
};

// Each value is an amount within one window, so windows add up. An amount of 0 is left out.
using HostFacts = std::map<Fact, std::uint64_t>;

inline constexpr std::size_t kMostFacts = 256;

// Beyond kMostFacts, a fact that is new to the sum is dropped unless it has no subject.
inline void add_facts(HostFacts& sum, const HostFacts& facts) {
  for (const auto& [fact, amount] : facts) {
    if (sum.size() < kMostFacts || fact.subject.empty() || sum.contains(fact)) sum[fact] += amount;
  }
}

}  // namespace kheat
