#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Turns the name of a software or hardware event into what perf_event_open takes. `root` is put
// before each path in /sys.
namespace kheat {

struct CounterSpec {
  perf_event_attr attributes{};  // disabled, and with its period
  std::vector<unsigned> cpus;    // those that its PMU serves; empty: all

  // Whether it comes by interrupt, and not from a call in the kernel's code.
  bool interrupts() const;
  // On a hybrid processor, a generic event goes to the PMU of each CPU's kind.
  perf_event_attr attributes_on(const std::string& root, unsigned cpu) const;
};

// Takes "cycles:u", "r01c2", "cache-misses/period=1000/", "cpu/event=0xc0,umask=1/k", and the names
// in a processor's sysfs folder, bare or as "cpu/mem-loads/". Nothing for any other name. Throws
// UsageError for a wrong term or modifier.
std::optional<CounterSpec> find_counter(const std::string& root, std::string_view name);

// The events that the processor's PMUs name in sysfs, as "cpu/mem-loads/". In order.
std::vector<std::string> named_pmu_events(const std::string& root);

}  // namespace kheat
