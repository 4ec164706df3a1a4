#pragma once

#include <cstdint>
#include <string>

#include "common/error.h"
#include "daemon/model/health.h"

// What this process may do, and the true cause when it may not. `root` is put before each path
// in /proc and /sys, so tests can supply their own.
namespace kheat {

inline constexpr const char* kKernelBtfPath = "/sys/kernel/btf/vmlinux";
inline constexpr const char* kRunPrivileged =
    "start the service (systemctl start kheatd) or run as root";

struct Privileges {
  std::uint64_t capabilities = 0;

  static Privileges of_this_process(const std::string& root = "");

  bool has(int capability) const { return (capabilities >> capability & 1U) != 0; }
  bool can_load_bpf() const;
};

// Throws unless the kernel has BTF, and this process's pids and clock are the kernel's own.
void check_environment(const std::string& root);

// Why perf_event_open failed with `code`.
Error perf_failure(const std::string& root, unsigned cpu, int code);

// Why /proc/kallsyms shows no addresses.
FeatureState hidden_addresses(const std::string& root);

// Whether lockdown forbids reading kernel memory.
bool is_locked_down(const std::string& root);

}  // namespace kheat
