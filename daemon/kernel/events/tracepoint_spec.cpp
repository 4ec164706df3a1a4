#include "daemon/kernel/events/tracepoint_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "bpf/common/thread.h"
#include "common/text.h"
#include "daemon/arch/arch.h"
#include "daemon/base/files.h"
#include "daemon/kernel/tracing/tracefs.h"

namespace kheat {
namespace {

// Tracepoints are named after the kernel's functions, which for a few calls have other names.
std::string_view call_served_by(std::string_view function) {
  if (function == "sendfile64") return "sendfile";
  if (function == "umount") return "umount2";
  if (function == "fadvise64_64") return "fadvise64";
  if (function == "arm64_personality") return "personality";
  return function.starts_with("new") ? function.substr(3) : function;
}

std::optional<std::uint32_t> number_of_call(std::string_view function) {
  for (std::uint32_t number = 0; number < SYSTEM_CALL_NATIVE; ++number) {
    const std::string_view name = arch::name_of_system_call(number, false);
    if (name == function || name == call_served_by(function)) return number;
  }
  return std::nullopt;
}

// The events of single system calls are not tracepoints, but filters on two that all calls pass.
TracepointSpec system_call_spec(std::string_view name, std::string_view event) {
  const std::string_view raw_name = event.starts_with("sys_exit_") ? "sys_exit" : "sys_enter";
  const auto number = number_of_call(event.substr(std::min(event.size(), raw_name.size() + 1)));
  if (!number) {
    throw Error(fmt::format("cannot trace {}", name), "that system call is newer than this kheat",
                fmt::format("use --event raw_syscalls:{} with --by syscall", raw_name));
  }
  return {std::string(raw_name), number};
}

}  // namespace

std::vector<std::string> list_tracepoints() {
  const std::string file = "available_events";
  const std::optional<std::string> text = read_tracefs(file);
  if (!text) throw tracefs_failure("cannot list the kernel's tracepoints", file, errno);
  std::vector<std::string> names;
  for (const std::string_view name : split_words(*text)) names.push_back(valid_utf8(name));
  std::ranges::sort(names);
  return names;
}

bool lacks_tracepoint(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, ':');
  return parts.size() != 2 || name.find_first_of("./") != std::string_view::npos ||
         (!read_tracefs(fmt::format("events/{}/{}/id", parts[0], parts[1])) && errno == ENOENT);
}

std::optional<TracepointSpec> find_tracepoint(std::string_view name,
                                              const std::vector<std::string>& all) {
  if (std::ranges::count(all, name) == 0) return std::nullopt;
  const std::string_view system = name.substr(0, name.find(':'));
  const std::string_view suffix = name.substr(system.size());
  if (system == "syscalls") return system_call_spec(name, suffix.substr(1));
  for (const std::string& other : all) {
    if (other == name || !other.ends_with(suffix)) continue;
    throw Error(fmt::format("cannot trace {}", name),
                fmt::format("BPF cannot tell it from {}, which has the same name", other));
  }
  return TracepointSpec{.raw_name = std::string(suffix.substr(1)),
                        .under_locks = system == "lock" || system == "preemptirq"};
}

std::string module_of_tracepoint(std::string_view raw_name) {
  const std::string symbol = fmt::format(" __traceiter_{}\t[", raw_name);
  std::string module;
  for_each_line("/proc/kallsyms", [&](std::string_view line) {
    const std::size_t at = line.find(symbol);
    if (at == std::string_view::npos) return;
    line.remove_prefix(at + symbol.size());
    module = line.substr(0, line.find(']'));
  });
  return module;
}

}  // namespace kheat
