#include "daemon/collect/command_cpus.h"

#include <algorithm>

#include "daemon/kernel/isolation.h"

namespace kheat {

void CommandCpus::look(const std::vector<std::uint32_t>& pids) {
  const MonoTime start = mono_now();
  std::set<unsigned> cpus;
  for (const std::uint32_t pid : pids) add_cpus_of_process("", pid, cpus);
  const MonoTime now = mono_now();
  for (const unsigned cpu : cpus) seen_[cpu] = now;
  std::erase_if(seen_, [&](const auto& entry) { return entry.second < now - kSecond; });
  due_ = now + std::clamp<Nanos>(100 * (now - start), 20 * kMillisecond, kSecond);
}

std::set<unsigned> CommandCpus::recent() const {
  std::set<unsigned> cpus;
  for (const auto& entry : seen_) cpus.insert(entry.first);
  return cpus;
}

}  // namespace kheat
