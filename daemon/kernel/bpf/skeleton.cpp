#include "daemon/kernel/bpf/skeleton.h"

#include <bpf/bpf.h>
#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>

#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/kernel/bpf/bpf_objects.h"
#include "daemon/kernel/bpf/cpu_places.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

// libbpf's first complaint on this thread since an object was opened: the rest follow from it.
thread_local std::string first_complaint;

// A verifier's log ends with its reason, then statistics and libbpf's closing line.
std::string_view gist_of(std::string_view complaint) {
  const std::size_t statistics = complaint.rfind("\nprocessed ");
  if (statistics == std::string_view::npos) return complaint.substr(0, complaint.find('\n'));
  const std::string_view log = trim(complaint.substr(0, statistics));
  return log.substr(log.rfind('\n') + 1);
}

int note_complaint(libbpf_print_level level, const char* format, va_list arguments) {
  if (level != LIBBPF_WARN) return 0;
  char* text = nullptr;
  if (::vasprintf(&text, format, arguments) < 0) return 0;
  const std::unique_ptr<char, decltype(&std::free)> owner(text, &std::free);
  const std::string_view complaint = text;
  for (const std::string_view line : split(trim(complaint), '\n')) log::debug("{}", line);
  if (first_complaint.empty() || complaint.find("PROG LOAD LOG") != std::string_view::npos) {
    first_complaint = gist_of(complaint);
  }
  return 0;
}

}  // namespace

bpf_object_open_opts open_options(const std::string& types_path) {
  static std::once_flag once;
  std::call_once(once, [] { libbpf_set_print(note_complaint); });
  first_complaint.clear();
  bpf_object_open_opts options{};
  options.sz = sizeof(options);
  if (!types_path.empty()) options.btf_custom_path = types_path.c_str();
  return options;
}

Error bpf_failure(std::string_view job, int code) {
  const std::string what =
      fmt::format("cannot load the BPF program to {}: {}", job, errno_text(code));
  if (code == EPERM && !Privileges::of_this_process().can_load_bpf()) {
    return Error(what, "loading it takes CAP_BPF and CAP_PERFMON, or CAP_SYS_ADMIN",
                 kRunPrivileged);
  }
  if (is_locked_down("")) {
    return Error(what, "the kernel is in lockdown (confidentiality), which hides its memory",
                 "boot with lockdown=integrity");
  }
  return Error(what, first_complaint,
               "use Linux 5.10 or later, built with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF");
}

void share_map(bpf_map* map, int fd) {
  if (const int failure = bpf_map__reuse_fd(map, fd)) {
    throw Error(fmt::format("cannot share the BPF map \"{}\"", bpf_map__name(map)),
                errno_text(-failure));
  }
}

void share_maps_by_name(bpf_object* object, const BpfMaps& owner) {
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object) {
    const char* name = bpf_map__name(map);
    if (bpf_map__is_internal(map) || is_by_place(name) || !owner.has(name)) continue;
    share_map(map, owner.fd(name));
  }
}

std::uint64_t times_skipped(const bpf_object* object) {
  std::uint64_t skipped = 0;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object) {
    bpf_prog_info info{};
    if (read_object_info(bpf_program__fd(program), info)) skipped += info.recursion_misses;
  }
  return skipped;
}

std::optional<std::uint32_t> run_once(const bpf_program* program,
                                      std::initializer_list<std::uint64_t> arguments) {
  bpf_test_run_opts run{};
  run.sz = sizeof(run);
  run.ctx_in = arguments.size() > 0 ? arguments.begin() : nullptr;
  run.ctx_size_in = static_cast<std::uint32_t>(arguments.size() * sizeof(std::uint64_t));
  if (bpf_prog_test_run_opts(bpf_program__fd(program), &run) != 0) return std::nullopt;
  return run.retval;
}

}  // namespace kheat
