#include "client/cli/invocation.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/connection/session.h"
#include "client/output/output.h"
#include "client/time_spec.h"
#include "common/event_names.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

constexpr Nanos kStandaloneDefault = 10 * kSecond;
// A daemon without a state directory remembers ten minutes.
constexpr Nanos kLongestInMemory = 9 * kMinute;

void refuse_together(bool both, std::string_view first, std::string_view second,
                     const std::string& cause) {
  if (!both) return;
  throw UsageError(fmt::format("cannot use {} with {}", first, second), cause, "leave one out");
}

std::uint32_t parse_number(const std::string& name, std::string_view text) {
  const auto number = parse_integer<std::uint32_t>(trim(text));
  if (!number) {
    throw UsageError(fmt::format("{} cannot be {}", name, in_quotes(text)),
                     "it takes a whole number from 0 to 4294967295");
  }
  return *number;
}

// Not split as listed() does, since such names can hold commas and spaces.
std::vector<std::string> globs_of(const Invocation& given, const std::string& option) {
  std::vector<std::string> globs = given.values(option);
  for (std::string& glob : globs) {
    if (glob.empty()) throw UsageError(fmt::format("{} is empty", option));
    glob = valid_utf8(glob);
  }
  return globs;
}

void check_source(const Invocation& given) {
  const bool file = given.has("--file");
  const bool standalone = given.has("--standalone");
  const bool workload = !given.workload().empty();
  const std::string two_sources = "each chooses where the answers come from";
  refuse_together(file && standalone, "--file", "--standalone", two_sources);
  refuse_together(file && given.has("--socket"), "--file", "--socket", two_sources);
  refuse_together(standalone && given.has("--socket"), "--standalone", "--socket", two_sources);
  refuse_together(file && workload, "--file", "a command to run", "a recording is over");
  refuse_together(standalone && workload && given.has("--pid"), "--pid", "a command to run",
                  "a private daemon records one process and its descendants");
}

void check_range(const Invocation& given) {
  const bool past = given.has("--since") || given.has("--until");
  const std::string option = given.has("--since") ? "--since" : "--until";
  refuse_together(past && !given.workload().empty(), option, "a command to run",
                  "the range is the command's life");
  refuse_together(past && given.has("--standalone"), option, "--standalone",
                  "a private daemon has no past; --for samples ahead");
  refuse_together(given.has("--until") && given.has("--for"), "--until", "--for",
                  "each says when the range ends");
  refuse_together(given.recorded() && given.has("--for") && !given.has("--since"), "--for",
                  "--file", "a recording has no future; --since and --until select a part of it");
  if (given.has("--interval") && !given.follow()) {
    throw UsageError("--interval needs --follow");
  }
  if (given.duration("--interval").value_or(kSecond) < kSecond) {
    throw UsageError("--interval cannot be under a second", "samples come a second at a time",
                     "for a finer grain, use kheat record --window");
  }
}

}  // namespace

Invocation::Invocation(Arguments arguments) : arguments_(std::move(arguments)) {
  check_source(*this);
}

Invocation::~Invocation() = default;

bool Invocation::has(const std::string& name) const { return arguments_.values.contains(name); }

std::vector<std::string> Invocation::values(const std::string& name) const {
  const auto found = arguments_.values.find(name);
  return found == arguments_.values.end() ? std::vector<std::string>{} : found->second;
}

std::vector<std::string> Invocation::listed(const std::string& name) const {
  std::vector<std::string> items;
  for (const std::string& value : values(name)) {
    const std::size_t before = items.size();
    for (const std::string_view piece : split(value, ',')) {
      for (const std::string_view word : split_words(piece)) items.push_back(valid_utf8(word));
    }
    if (items.size() == before) throw UsageError(fmt::format("{} is empty", name));
  }
  return items;
}

std::vector<std::string> Invocation::hosts(const std::string& name) const {
  // A name that ends in a file's may hold commas and spaces.
  const std::vector<std::string> globs = globs_of(*this, name);
  const auto has_file = [](const std::string& glob) { return glob.find('@') != std::string::npos; };
  return std::ranges::any_of(globs, has_file) ? globs : listed(name);
}

std::string Invocation::value(const std::string& name, const std::string& otherwise) const {
  const std::vector<std::string> all = values(name);
  return all.empty() ? otherwise : all.back();
}

std::optional<std::uint32_t> Invocation::number(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  if (name == "--frequency" && lower_case(value(name)) == "auto") {
    throw UsageError(
        "cannot use --frequency auto", "a command that waits for samples always gets the full rate",
        R"(leave it out; for the service, set frequency = "auto" in its configuration)");
  }
  return parse_number(name, value(name));
}

std::optional<Nanos> Invocation::duration(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const Nanos length = parse_duration(value(name));
  if (length == 0ns) throw UsageError(fmt::format("{} cannot be zero", name));
  return length;
}

bool Invocation::asks_service() const {
  return !recorded() && !has("--standalone") && socket().empty();
}

std::string Invocation::socket() const {
  const char* from_environment = std::getenv("KHEAT_SOCKET");
  return value("--socket", from_environment != nullptr ? from_environment : "");
}

WallTime Invocation::now() const {
  if (!recorded()) return wall_now();
  v1::TopRequest request;
  request.set_by("context");
  request.mutable_range()->set_last_ns(1);
  return wall_from_ns(session().connection().ask<v1::TopAnswer>(request).coverage().to_unix_ns());
}

void Invocation::add_past(v1::Range& range) const {
  const WallTime present = now();
  for (const char* option : {"--since", "--until"}) {
    if (const auto doubt = doubt_about_moment(value(option))) tell(*doubt);
  }
  if (has("--until")) range.set_until_unix_ns(ns_of(parse_moment(value("--until"), present)));
  if (!has("--since")) return;

  const WallTime since = parse_moment(value("--since"), present);
  if (const auto length = duration("--for")) range.set_until_unix_ns(ns_of(since + *length));
  if (range.has_until_unix_ns() && wall_from_ns(range.until_unix_ns()) <= since) {
    throw UsageError("the range is empty",
                     fmt::format("it starts at {} and ends at {}", format_rfc3339(since),
                                 format_rfc3339(wall_from_ns(range.until_unix_ns()))),
                     "give --since the earlier moment and --until the later");
  }
  // "5s" is five whole windows back from the newest, where a moment would cut one in two.
  const bool relative = parse_moment(value("--since"), present + 1ns) == since + 1ns;
  if (relative && since < present && !range.has_until_unix_ns()) {
    range.set_last_ns((present - since).count());
  } else {
    range.set_since_unix_ns(ns_of(since));
  }
}

v1::Range Invocation::range() const {
  check_range(*this);
  v1::Range range;
  range.set_follow(follow());
  range.set_interval_ns(duration("--interval").value_or(0ns).count());
  if (has("--since") || has("--until")) {
    add_past(range);
  } else if (const auto length = wait()) {
    range.set_for_ns(length->count());
  } else if (!workload().empty()) {
    range.set_until_finished(true);
    // All that a private daemon will see is the command, so none of it need be cut off.
    if (has("--standalone") && !follow()) range.set_since_unix_ns(ns_of(wall_now()));
  }
  return range;
}

std::optional<Nanos> Invocation::wait() const {
  if (has("--since")) return std::nullopt;
  if (has("--for")) return duration("--for");
  if (has("--standalone") && workload().empty() && !follow()) return kStandaloneDefault;
  return std::nullopt;
}

std::vector<std::string> Invocation::events() const {
  std::vector<std::string> names;
  for (const std::string& list : values("--event")) {
    for (const std::string& given : split_event_list(list)) {
      std::string name = valid_utf8(usual_event_name(given));
      if (name.empty()) throw UsageError("--event has an empty name");
      if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
    }
  }
  return names;
}

std::string Invocation::measure() const {
  for (const char* option : {"--measure", "--off-cpu"}) {
    refuse_together(has("--event") && has(option), "--event", option,
                    "each chooses what is measured");
  }
  if (has("--event")) return events().front();
  const std::string given = valid_utf8(value("--measure", has("--off-cpu") ? "waits" : "cpu"));
  const std::string name = looks_like_event(given) ? given : lower_case(given);
  if (name.empty()) throw UsageError("--measure is empty");
  refuse_together(has("--off-cpu") && name != "waits", "--off-cpu", "--measure",
                  "each chooses what is measured");
  return name == "cpu" ? "" : name;
}

v1::Filter Invocation::filter() const {
  v1::Filter filter;
  filter.set_measure(measure());
  for (const std::string& name : events()) filter.add_events(name);
  filter.set_idle_waits(has("--all") && !filter.measure().empty());
  for (const std::string& glob : listed("--module")) filter.add_modules(glob);
  for (const std::string& glob : values("--comm")) filter.add_comms(valid_utf8(glob));
  for (const std::string& glob : values("--cgroup")) filter.add_cgroups(valid_utf8(glob));
  for (const std::string& glob : listed("--container")) filter.add_containers(glob);
  for (const std::string& glob : listed("--pod")) filter.add_pods(glob);
  for (const std::string& glob : hosts("--host")) filter.add_hosts(glob);
  for (const std::string& name : listed("--subsystem")) filter.add_subsystems(name);
  for (const std::string& glob : globs_of(*this, "--syscall")) filter.add_syscalls(glob);
  for (const std::string& glob : globs_of(*this, "--function")) filter.add_functions(glob);
  for (const std::string& context : values("--context")) filter.add_contexts(context);
  for (const std::string& list : listed("--cpu")) {
    for (const unsigned cpu : parse_cpu_list(list)) filter.add_cpus(cpu);
  }
  // A private daemon records the process's descendants too, and a filter would hide them.
  if (!has("--standalone")) {
    for (const std::string& pid : listed("--pid")) {
      filter.add_pids(parse_number("--pid", pid));
    }
  }
  filter.set_inline_frames(has("--inline"));
  filter.set_kernel(has("--kernel"));
  filter.set_user(has("--user"));
  return filter;
}

void Invocation::fill(v1::Range& its_range, v1::Filter& its_filter) const {
  its_filter = filter();
  its_range = range();
}

std::uint32_t Invocation::limit(std::uint32_t in_a_table) const {
  return number("--limit").value_or(json() ? 0 : in_a_table);
}

void Invocation::read_files(std::vector<std::string> paths) {
  arguments_.values["--file"] = std::move(paths);
  session_.reset();
}

Session& Invocation::session() const {
  if (session_) return *session_;
  SessionOptions options{.recordings = values("--file"),
                         .salvage = has("--salvage"),
                         .standalone = has("--standalone"),
                         .workload = workload(),
                         .results_on_stdout = value("--output", "-") == "-"};
  if (options.salvage && !recorded()) throw UsageError("--salvage needs --file");
  options.socket = socket();
  if (options.standalone) {
    const std::vector<std::string> pids = listed("--pid");
    if (pids.size() > 1) {
      throw UsageError("--standalone takes one --pid",
                       "it records one process and its descendants");
    }
    if (!pids.empty()) options.pid = parse_number("--pid", pids.front());
    options.frequency = number("--frequency");
    options.long_lived =
        keeps_history_ ||
        (!follow() && wait().value_or(workload().empty() ? 0ns : kDay) > kLongestInMemory);
  }
  session_ = std::make_unique<Session>(std::move(options));
  return *session_;
}

Connection& Invocation::connection() { return session().connection(); }

void Invocation::disconnect() { session().disconnect(); }

void Invocation::stream(const Message& request, Message& answer,
                        const std::function<void()>& each) {
  session().stream(request, answer, each);
}

void Invocation::hold_workload() { session().hold_workload(); }

int Invocation::workload_status() const { return session_ ? session_->workload_status() : 0; }

void Invocation::announce_wait() {
  const std::optional<Nanos> length = wait();
  if (!length || follow() || isatty(STDERR_FILENO) == 0) return;
  connection();
  tell(fmt::format("Sampling for {}. Ctrl-C answers sooner.", format_duration(*length)));
}

void Invocation::print_answer(const std::string& text) {
  const bool apart = std::exchange(printed_, true) && !json() && !joined_;
  print(apart ? '\n' + text : text);
}

}  // namespace kheat
