// What kheatd itself reads: its configuration and state, the host's files, and servers' replies.
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <boost/crc.hpp>

#include "common/event_names.h"
#include "common/text.h"
#include "daemon/alerts/sinks/service_error.h"
#include "daemon/arch/arch.h"
#include "daemon/collect/naming/container_files.h"
#include "daemon/config/config.h"
#include "daemon/kernel/events/counter_spec.h"
#include "daemon/kernel/events/tracepoint_spec.h"
#include "daemon/kernel/host_counters.h"
#include "daemon/model/cgroup_paths.h"
#include "daemon/post/mail.h"
#include "daemon/push/otlp_http.h"
#include "daemon/push/queue_file.h"
#include "daemon/store/history/rescue.h"
#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/owners/core_owners.h"
#include "daemon/symbols/kernel/owners/module_lists.h"
#include "daemon/symbols/kernel/owners/source_marks.h"
#include "tests/fuzz/inputs.h"

namespace kheat::fuzz {
namespace {

void read_config(std::string_view input) {
  // The parser opens whatever file [http] names for its token.
  const std::string text = lower_case(input);
  if (text.find("token") != text.npos && text.find("listen") != text.npos) return;
  parse_config(input, "kheatd.toml");
}

// A list of events, and then the lines of a PMU's files.
void read_events(std::string_view input) {
  const std::string_view list = take_line(input);
  for (const char* file : {"format/event", "format/umask", "events/mem-loads", "type", "cpus"}) {
    write_below_root(std::string("/sys/bus/event_source/devices/cpu/") + file, take_line(input));
  }
  for (const std::string& name : split_event_list(list)) {
    plain_event_name(usual_event_name(name));
    looks_like_event(name);
    try_each([&] { find_counter(kRoot, name); });
    if (names_tracepoint(name)) find_tracepoint(name, {name});
  }
}

void read_cgroup_path(std::string_view input) {
  const std::string path(input);
  may_have_container_name(path);
  place_of_cgroup(path);
}

// The first byte says which runtime's file the rest is.
void read_container_file(std::string_view input) {
  const std::string id(64, 'a');
  const std::array<std::string, 5> files{
      "/var/lib/docker/containers/" + id + "/config.v2.json",
      "/var/lib/containers/storage/overlay-containers/containers.json",
      "/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/config.json",
      "/proc/2/cmdline", "/proc/2/stat"};
  const std::string& file = files.at(static_cast<std::uint8_t>(input[0]) % files.size());
  write_below_root("/proc/2/stat", "2 (conmon) S 1");
  write_below_root(file, input.substr(1));
  const ContainerName name = find_container_name(kRoot, "/system.slice/docker-" + id + ".scope", 2);
  require(printable(name.container + name.pod) == name.container + name.pod);
  std::filesystem::remove(kRoot + file);
}

// Each line goes to the readers of kallsyms, modules.builtin, modules.dep and dynamic_debug.
void read_kernel_lists(std::string_view input) {
  KallsymsParser parser(true);
  BuiltinList builtins;
  ModulePaths modules;
  SourceMarks marks;
  for (const std::string_view line : split(input, '\n')) {
    parser.take(line);
    builtins.take(line);
    modules.take(line);
    add_debug_mark(
        line, [](std::string_view) { return false; }, marks);
  }
  modules.finish();
  modules.owner_of("xfs");
  const Kallsyms kallsyms = parser.finish();
  if (!kallsyms.core) return;
  CoreOwners(kallsyms.core->unit->symbols, kallsyms.layout, marks, builtins).find(0x40);
}

// The input is the kernel's memory after its text: 256 bytes of strings, and then __bug_table.
void read_bug_table(std::string_view input) {
  constexpr std::uint64_t kTextEnd = 0x2000;
  const auto read = [&](std::uint64_t address, std::size_t size) -> std::optional<std::string> {
    if (address - kTextEnd > input.size()) return std::nullopt;
    return std::string(input.substr(address - kTextEnd, size));
  };
  SourceMarks marks;
  add_bug_marks({0x1000, kTextEnd, kTextEnd + 256, kTextEnd + input.size()}, read, marks);
}

void read_host_counters(std::string_view input) {
  for (const char* file : {"/proc/pressure/cpu", "/proc/pressure/memory", "/proc/pressure/io"}) {
    write_below_root(file, input);
  }
  static HostCounters counters(kRoot);
  Window window;
  counters.fill(input, window);
}

void read_url(std::string_view input) {
  const std::string url(input);
  const std::optional<UrlParts> parts = split_url(url);
  if (!parts) return;
  parts->host();
  address_of({.url = url});
  is_loopback_url(url);
  require(split_url(otlp_profiles_url(url)).has_value());
  Secrets secrets;
  secrets.add_url(url);
  secrets.mask(url);
}

// An address, a subject and a text. None may add a header, or a byte that SMTP does not carry.
void write_mail(std::string_view input) {
  const std::optional<Mailbox> mailbox = parse_mailbox(take_line(input));
  if (!mailbox) return;
  const std::string subject = valid_utf8(input.substr(0, input.size() / 2));
  const std::string mail = format_mail({.from = *mailbox, .to = {*mailbox}},
                                       {.id = "1", .subject = subject, .text = valid_utf8(input)});
  require(std::ranges::all_of(mail, [](char each) { return static_cast<signed char>(each) > 0; }));
  for (const std::string_view line : split(mail, '\n')) {
    require(line.empty() || (line.size() < 1000 && line.find('\r') == line.size() - 1));
  }
}

// A status, and then the body of a reply from an OTLP receiver or a chat service.
void read_reply(std::string_view input) {
  static const google::protobuf::LogSilencer silence;
  PostOutcome outcome{.status = parse_integer<int>(take_line(input)).value_or(200),
                      .response = std::string(input)};
  if (outcome.status / 100 != 2) outcome.failure.emplace();
  outcome.secrets.add("s3cret-token");
  const std::string reason = read_otlp_reply(outcome).reason;
  require(reason.find('\n') == reason.npos);
  parse_service_error(input);
}

// The input lacks the last field, a checksum, which the fuzzer could never guess.
void read_push_queue(std::string_view input) {
  static const google::protobuf::LogSilencer silence;
  boost::crc_32_type crc;
  crc.process_bytes(input.data(), input.size());
  std::string bytes = std::string(input) + '\x25';
  for (unsigned shift = 0; shift < 32; shift += 8) {
    bytes += static_cast<char>(crc.checksum() >> shift);
  }
  load_push_queue(path_of(file_with(bytes)))->sent_until();
}

void rescue_database(std::string_view input) {
  const UniqueFd file = file_with(input);
  Rescue rescue(path_of(file));
  while (!rescue.next(1U << 20U).empty()) {
  }
}

}  // namespace

std::map<std::string_view, Entry> entries() {
  return {{"config", read_config},
          {"events", read_events},
          {"kvm_format", [](std::string_view input) { arch::parse_exit_format(input); }},
          {"cgroup_path", read_cgroup_path},
          {"container_file", read_container_file},
          {"kernel_lists", read_kernel_lists},
          {"bug_table", read_bug_table},
          {"host_counters", read_host_counters},
          {"url", read_url},
          {"mail", write_mail},
          {"reply", read_reply},
          {"push_queue", read_push_queue},
          {"damaged_database", rescue_database}};
}

}  // namespace kheat::fuzz
