#include <fmt/format.h>
#include <poll.h>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/connection/tracing.h"
#include "client/output/alert_check.h"
#include "client/output/alert_report.h"
#include "client/output/alert_text.h"
#include "client/output/export.h"
#include "client/output/output.h"
#include "client/output/table.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

using Patterns = google::protobuf::RepeatedPtrField<std::string>;

void add_listed(const Invocation& invocation, const char* option, Patterns& patterns) {
  for (std::string& word : invocation.listed(option)) patterns.Add(std::move(word));
}

// For a message with these five lists. A function's or a cgroup's name may have commas in it.
template <typename Message>
void add_subjects(const Invocation& invocation, Message& message) {
  add_listed(invocation, "--module", *message.mutable_modules());
  add_listed(invocation, "--subsystem", *message.mutable_subsystems());
  for (const std::string& glob : invocation.values("--function")) {
    message.add_functions(valid_utf8(glob));
  }
  for (const std::string& glob : invocation.values("--cgroup")) {
    message.add_cgroups(valid_utf8(glob));
  }
  for (const std::string& glob : invocation.hosts("--host")) message.add_hosts(glob);
}

Option subject_option(std::string name, std::string value, std::string help, char letter = 0) {
  return {std::move(name), std::move(value), std::move(help), {}, letter, true};
}

Option one_host_option() {
  return subject_option("--host", "GLOB", "with recordings of several hosts: the one of this name");
}

int run_alerts(Invocation& invocation) {
  auto request = invocation.request<v1::AlertsRequest>();
  add_listed(invocation, "--finding", *request.mutable_findings());
  request.set_limit(invocation.limit(50));
  if (invocation.follow()) invocation.join_answers();
  return invocation.show<v1::AlertsAnswer>(request, [&invocation](const v1::AlertsAnswer& answer) {
    return invocation.follow() ? alert_lines(answer, wall_now()) : alerts_page(answer, wall_now());
  });
}

// The report starts a minute before the alert, so that its timeline shows the rise.
int save_alert_report(Invocation& invocation, const v1::Alert& alert) {
  v1::ExportRequest request;
  request.set_format("html");
  request.mutable_filter()->set_measure(alert.measure());
  request.set_title(fmt::format("Alert {}: {}", alert.id(), alert.rule()));
  for (const std::string& finding : alert_findings(alert)) request.add_findings(finding);
  request.mutable_range()->set_since_unix_ns(
      ns_of(wall_from_ns(alert.started_unix_ns()) - kMinute));
  const WallTime until = wall_from_ns(alert.ended_unix_ns()) + kMinute;
  if (alert.ended_unix_ns() != 0 && until < wall_now()) {
    request.mutable_range()->set_until_unix_ns(ns_of(until));
  }
  return save_export(invocation, request);
}

int run_show_alert(Invocation& invocation) {
  const std::string typed = invocation.value("ID");
  const auto id =
      parse_integer<std::uint64_t>(trim(typed).substr(trim(typed).starts_with('#') ? 1 : 0));
  if (!id) {
    throw UsageError(fmt::format("{} is not an alert's id", in_quotes(typed)), "an id is a number",
                     "see the first column of: kheat alerts");
  }
  v1::ShowAlertRequest request;
  request.set_id(*id);
  if (invocation.has("--format") || invocation.has("--output")) {
    if (invocation.json()) {
      throw UsageError("cannot write both JSON and a report", {},
                       "leave out --json, or --format and --output");
    }
    return save_alert_report(invocation, invocation.ask<v1::Alert>(request));
  }
  return invocation.show<v1::Alert>(
      request, [](const v1::Alert& alert) { return alert_report(alert, wall_now()); });
}

int run_test_sinks(Invocation& invocation) {
  const auto answer = invocation.ask<v1::TestSinksAnswer>(v1::TestSinksRequest());
  Table table({{"SINK"}, {"RESULT"}});
  bool all_delivered = true;
  for (const v1::SinkOutcome& row : answer.rows()) {
    const std::string result = row.delivered() ? "delivered" : "failed";
    table.add({row.name(), row.reason().empty() ? result : result + ": " + row.reason()});
    all_delivered = all_delivered && row.delivered();
  }
  print(invocation.json() ? to_json(answer) : table.text());
  return all_delivered ? 0 : 1;
}

// A monitoring system reads the status even where it does not read the line.
int conclude_check(const CheckResult& result) {
  try {
    print(result.line);
  } catch (const std::exception&) {
    tell(trim(result.line));
  }
  return result.status;
}

int fail_check(const Error& error) { return conclude_check(check_failed(error)); }

v1::AlertsAnswer ask_in_time(Connection& connection, const v1::AlertsRequest& request) {
  constexpr Nanos kPatience = 10 * kSecond;
  const MonoTime deadline = mono_now() + kPatience;
  v1::AlertsAnswer answer;
  connection.send(request);
  while (true) {
    const Connection::Progress progress = connection.receive(answer);
    if (progress == Connection::Progress::ended) return answer;
    if (progress == Connection::Progress::answered) continue;
    const Nanos left = deadline - mono_now();
    if (left <= 0ns) {
      throw Error("kheatd does not answer", "it said nothing for " + format_duration(kPatience),
                  "check it with systemctl status kheatd");
    }
    pollfd readable{.fd = connection.descriptor(), .events = POLLIN};
    poll(&readable, 1, static_cast<int>(left / kMillisecond) + 1);
  }
}

int run_check_alerts(Invocation& invocation) {
  const SeverityStatuses statuses = parse_severity_statuses(invocation.values("--exit-status"));
  v1::AlertsRequest request;
  request.set_open_only(true);
  add_subjects(invocation, *request.mutable_filter());
  add_listed(invocation, "--finding", *request.mutable_findings());
  v1::AlertsAnswer answer;
  try {
    // A recording's alerts are worked out first, which takes as long as it needs.
    answer = invocation.recorded() ? invocation.ask<v1::AlertsAnswer>(request)
                                   : ask_in_time(invocation.connection(), request);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    if (!invocation.json()) throw;
    const CheckResult result = check_failed(error);
    tell(trim(result.line));
    return result.status;
  }
  CheckResult result = check_alerts(answer, statuses);
  if (invocation.json()) result.line = to_json(answer);
  return conclude_check(result);
}

int run_try_rule(Invocation& invocation) {
  const bool described = invocation.has("--above");
  if (described && invocation.has("RULE")) {
    throw UsageError("cannot try two rules", "RULE names one, and --above describes another");
  }
  for (const char* part :
       {"--measure", "--event", "--floor", "--lasting", "--module", "--subsystem", "--function",
        "--cgroup", "--finding", "--exclude", "--context", "--cpu"}) {
    if (described || !invocation.has(part)) continue;
    throw UsageError(fmt::format("{} describes a rule that has no threshold", part), {},
                     "add one, such as --above 25%");
  }
  const auto text = [&invocation](const char* name) { return valid_utf8(invocation.value(name)); };
  v1::TryRuleRequest request;
  *request.mutable_range() = invocation.range();
  request.set_limit(invocation.limit(50));
  request.set_name(text("RULE"));
  request.set_measure(invocation.measure());
  request.set_above(text("--above"));
  request.set_floor(text("--floor"));
  request.set_cpus(text("--cpu"));
  request.set_lasting_ns(invocation.duration("--lasting").value_or(0ns).count());
  add_subjects(invocation, request);
  add_listed(invocation, "--finding", *request.mutable_findings());
  add_listed(invocation, "--exclude", *request.mutable_exclude());
  add_listed(invocation, "--context", *request.mutable_contexts());
  return invocation.show<v1::AlertsAnswer>(
      request, [](const v1::AlertsAnswer& answer) { return alerts_page(answer, wall_now()); },
      [&](const v1::AlertsAnswer& answer) {
        for (const v1::RuleStatus& rule : answer.rules()) check_measure(invocation, rule.measure());
      });
}

}  // namespace

Command alerts_command() {
  return {
      .name = "alerts",
      .summary = "What runs hot, or did",
      .details =
          "Lists the alerts of the last 24 hours, open ones first. An alert is firing, resolved, "
          "or blind: its rule cannot see. Alerts that share stacks are shown as one incident. "
          "--module, --subsystem, --function, --cgroup and --finding select the alerts on any of "
          "those, and no other filter applies. With --follow it prints the open alerts, and then "
          "each change.",
      .takes = kView,
      .options = {subject_option("--finding", "ID", "alerts on this finding, such as reclaim")},
      .examples = {{"kheat alerts --since 7d", "this week's alerts"},
                   {"kheat alerts --follow --json", "one line of JSON for each change"}},
      .run = run_alerts,
  };
}

Command show_alert_command() {
  return {
      .name = "alerts show",
      .summary = "One alert, with its evidence at firing and now",
      .takes = kJson,
      .arguments = {{"ID", "as listed by kheat alerts"}},
      .options =
          {{"--format", "FORMAT", "write a report of the time around the alert", {"html"}},
           {.name = "--output", .value = "FILE", .help = "write that report here", .letter = 'o'}},
      .examples = {{"kheat alerts show 12", "who called the module, and what it did"},
                   {"kheat alerts show 12 -o alert.html", "a report to pass on"}},
      .run = run_show_alert,
  };
}

Command test_sinks_command() {
  return {
      .name = "alerts test",
      .summary = "Send a marked trial to every sink",
      .details = "Each sink is tried once. The exit status is 1 if any of them fails.",
      .takes = kJson,
      .examples = {{"kheat alerts test", "would an alert reach anyone?"}},
      .run = run_test_sinks,
  };
}

Command check_alerts_command() {
  return {
      .name = "alerts check",
      .summary = "A plugin for Nagios, Icinga and the like",
      .details =
          "Prints one line. The exit status is 2 if an alert is firing; else 3 if a rule is blind, "
          "no rule is enabled, no rule tests what an option names, kheatd does not answer or the "
          "options are "
          "wrong; else 0. With --exit-status, the worst state among the alerts counts.",
      .takes = kJson,
      .options = {subject_option("--module", "[KIND:]GLOB", "alerts on these modules", 'm'),
                  subject_option("--subsystem", "NAME", "alerts on this subsystem"),
                  subject_option("--function", "GLOB", "alerts on these functions"),
                  subject_option("--cgroup", "GLOB", "alerts on these cgroups"),
                  subject_option("--finding", "ID", "alerts on this finding"),
                  one_host_option(),
                  {.name = "--exit-status",
                   .value = "SEVERITY=STATE",
                   .help = "what a firing alert of that severity gives: ok, warning, critical (the "
                           "default) or unknown, or 0 to 3",
                   .repeats = true}},
      .examples = {{"kheat alerts check", "is anything firing now?"},
                   {"kheat alerts check --exit-status info=ok,warning=warning",
                    "page only for rules whose severity is critical"}},
      .run = run_check_alerts,
      .fail = fail_check,
  };
}

Command try_rule_command() {
  return {
      .name = "alerts try",
      .summary = "What a rule would have made of the past",
      .details =
          "Runs a rule over the last 24 hours, and raises nothing. Name a configured rule, which "
          "may have enabled = false, or describe one with --above. With neither, all configured "
          "rules are tried. History older than an hour holds only the mean of each minute. "
          "The answer says what could not be tested.\n\n"
          "A rule alerts on the first that it has of --finding, --function, --module, --subsystem "
          "and --cgroup, and the others narrow its samples. With none, it watches every module and "
          "BPF program.",
      .takes = kRange | kLimit | kJson,
      .arguments = {{"RULE", "a rule of the configuration", false}},
      .options = {{"--above", "THRESHOLD", "25%, '5% of host', '500 Mcycles/s' or '4x usual'"},
                  {"--measure", "NAME", "cpu (the default), waits, interrupts or locks"},
                  {"--event", "NAME", "a perf event or tracepoint, in place of a measure", {}, 'e'},
                  {"--floor", "THRESHOLD", "with a multiple of usual: the least cost that counts"},
                  {"--lasting", "DURATION", "the rule's 'for' (default: 10s)"},
                  subject_option("--finding", "ID", "a finding of kheat why, such as reclaim"),
                  subject_option("--function", "GLOB", "functions, with all that they call"),
                  subject_option("--module", "[KIND:]GLOB", "modules; also 'builtin:*' or vmlinux",
                                 'm'),
                  subject_option("--subsystem", "NAME", "a part of the kernel, such as memory"),
                  subject_option("--cgroup", "GLOB", "cgroups, units or containers"),
                  subject_option("--exclude", "GLOB", "do not alert on these"),
                  one_host_option(),
                  {.name = "--context",
                   .value = "CONTEXT",
                   .help = "only in this context",
                   .choices = {"user", "syscall", "kthread", "softirq", "hardirq"},
                   .repeats = true},
                  {"--cpu", "LIST", "test each of these CPUs alone; 'any' for all"}},
      .examples = {{"kheat alerts try --above 10% --lasting 1m --since 7d",
                    "how often would it have fired?"},
                   {"kheat alerts try --above '4x usual' --floor 50% --subsystem '*'",
                    "has a part of the kernel jumped?"}},
      .run = run_try_rule,
  };
}

}  // namespace kheat
