#include "client/output/module_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/source_places.h"
#include "client/output/table.h"
#include "common/text.h"

namespace kheat {
namespace {

using ModuleParts = google::protobuf::RepeatedPtrField<v1::ModulePart>;

constexpr std::size_t kMostBuiltinsNamed = 4;

std::string fact_line(std::string_view label, const std::string& value) {
  return value.empty() ? "" : fmt::format("  {:<12} {}\n", label, printable(value));
}

std::uint32_t omitted_from(const v1::ModuleAnswer& answer, const std::string& list) {
  const auto found = answer.omitted().find(list);
  return found != answer.omitted().end() ? found->second : 0;
}

std::string kind_in_words(const std::string& kind) {
  if (kind == "vmlinux") return "the core kernel";
  if (kind == "builtin") return "built into the kernel";
  if (kind == "unknown") return "kernel code without an owner";
  return kind == "bpf" ? "BPF program" : kind;
}

std::string load_state(const v1::ModuleAnswer& answer, WallTime now) {
  const v1::ModuleRow& row = answer.rows(0);
  if (row.kind() == "vmlinux" || row.kind() == "builtin" || row.kind() == "unknown") return {};
  std::string state = answer.has_loaded_unix_ns()
                          ? format_moment(wall_from_ns(answer.loaded_unix_ns()), now)
                          : "before kheatd started";
  if (row.has_unloaded_unix_ns()) {
    return state + ", until " + format_moment(wall_from_ns(row.unloaded_unix_ns()), now);
  }
  return row.loaded() ? state : state + "; since unloaded";
}

// "syscall 60.1%, softirq 2.0%".
std::string parts_in_line(const v1::ModuleAnswer& answer, const ModuleParts& parts,
                          std::string_view prefix, std::uint32_t omitted) {
  std::string line;
  for (const v1::ModulePart& part : parts) {
    line += fmt::format("{}{}{} {}", line.empty() ? "" : ", ", prefix, part.name(),
                        rate_text(part.cores(), answer.coverage()));
  }
  return omitted > 0 ? fmt::format("{} and {} more", line, omitted) : line;
}

std::string module_facts(const v1::ModuleAnswer& answer, WallTime now) {
  constexpr std::array<std::pair<const char*, const char*>, 10> kDetails{
      {{"loaded_by", "loaded by"},
       {"type", "type"},
       {"attached_to", "attached to"},
       {"programs", "runs"},
       {"id", "id"},
       {"tag", "tag"},
       {"version", "version"},
       {"srcversion", "srcversion"},
       {"build_id", "build-id"},
       {"taint", "taint"}}};
  const v1::ModuleRow& row = answer.rows(0);
  std::string text = printable(fmt::format("{} ({}): charged {}, self {}, total {}", row.name(),
                                           kind_in_words(row.kind()),
                                           rate_text(row.charged_cores(), answer.coverage()),
                                           rate_text(row.self_cores(), answer.coverage()),
                                           rate_text(row.total_cores(), answer.coverage())));
  text += '\n';
  if (!row.trend().empty()) {
    const Nanos span = std::llround(answer.trend_seconds()) * kSecond;
    const std::vector<float> trend(row.trend().begin(), row.trend().end());
    text += fact_line("over " + format_duration(span), sparkline(trend));
  }
  if (row.has_charged_cycles_per_second()) {
    text += fact_line("cycles/s", with_prefix(row.charged_cycles_per_second()));
  }
  text += fact_line("contexts",
                    parts_in_line(answer, answer.contexts(), "", omitted_from(answer, "contexts")));
  text +=
      fact_line("CPUs", parts_in_line(answer, answer.cpus(), "#", omitted_from(answer, "cpus")));
  std::vector<std::string> builtins;
  for (const v1::ModuleRow& part : row.parts()) {
    if (part.charged() == 0 || builtins.size() == kMostBuiltinsNamed) break;
    builtins.push_back(part.name() + ' ' + rate_text(part.charged_cores(), answer.coverage()));
  }
  text += fact_line("built-ins", fmt::format("{}", fmt::join(builtins, ", ")));
  text += fact_line("loaded", load_state(answer, now));
  for (const auto& [key, label] : kDetails) {
    const auto detail = answer.details().find(key);
    if (detail != answer.details().end()) text += fact_line(label, detail->second);
  }
  return text;
}

struct PartsHeading {
  const char* list;
  const char* cost;
  const char* name;
  const char* second = "";
};

std::string parts_section(const v1::ModuleAnswer& answer, const ModuleParts& parts,
                          const PartsHeading& heading) {
  if (parts.empty()) return {};
  Table table({{heading.cost, Align::right},
               {.title = heading.name, .shrinks = true},
               {.title = heading.second, .shrinks = true}});
  for (const v1::ModulePart& part : parts) {
    std::string second = part.has_caller() ? part.caller() : part.hottest_function();
    if (part.has_pid()) second = std::to_string(part.pid());
    table.add({fmt::format("{:>7}", rate_text(part.cores(), answer.coverage())),
               part.name() + (part.interrupted() ? " (interrupted)" : ""), std::move(second)});
  }
  return '\n' + table.text() + omitted_note(omitted_from(answer, heading.list));
}

std::string loads_section(const v1::ModuleAnswer& answer, WallTime now) {
  // One load and its unload are among the facts.
  if (answer.events_size() <= 2 &&
      (answer.events_size() < 2 || answer.events(0).kind() == "load")) {
    return {};
  }
  Table table({{"TIME"}, {"EVENT"}, {.title = "BY", .shrinks = true}});
  for (const v1::EventRow& event : answer.events()) {
    const auto loader = event.details().find("loaded_by");
    table.add({format_moment(wall_from_ns(event.time_unix_ns()), now), event.kind(),
               loader != event.details().end() ? loader->second : ""});
  }
  return '\n' + table.text() + omitted_note(omitted_from(answer, "events"), "older event");
}

// "held by a, b; links veth0".
std::string uses_in_words(const v1::UnusedModule& row) {
  constexpr int kMostNamed = 3;
  std::vector<std::string> uses;
  const auto add = [&](std::string_view label, const auto& names) {
    if (names.empty()) return;
    const int named = std::min(names.size(), kMostNamed);
    uses.push_back(
        fmt::format("{} {}{}", label, fmt::join(names.begin(), names.begin() + named, ", "),
                    names.size() > named ? fmt::format(" and {} more", names.size() - named) : ""));
  };
  add("held by", row.holders());
  add("devices", row.devices());
  add("links", row.links());
  add("mounts", row.mounts());
  if (row.references() > 0) uses.push_back(count_of(row.references(), "reference"));
  return uses.empty() ? row.reason() : fmt::format("{}", fmt::join(uses, "; "));
}

}  // namespace

std::string module_text(const v1::ModuleAnswer& answer) {
  const WallTime now = wall_now();
  std::string text = module_facts(answer, now);
  if (answer.rows(0).total() == 0 && answer.rows(0).charged() == 0) {
    text += fmt::format("\nNo {} that matches has it on its stack.\n", noun_of(answer.coverage()));
  }
  text += parts_section(answer, answer.entry_points(),
                        {"entry_points", "CHARGED", "ENTRY POINT", "CALLED BY"});
  text += parts_section(answer, answer.functions(), {"functions", "SELF", "OWN FUNCTION"});
  text += parts_section(answer, answer.core_work(),
                        {"core_work", "CHARGED", "CORE WORK", "HOTTEST FUNCTION"});
  text += parts_section(answer, answer.processes(), {"processes", "CHARGED", "PROCESS", "PID"});
  text += script_lines_section(answer.script_lines(), answer.coverage()) +
          omitted_note(omitted_from(answer, "script_lines"));
  text += parts_section(answer, answer.work_functions(),
                        {"work_functions", "CHARGED", "WORK-QUEUE FUNCTION"});
  return framed(answer.coverage(), text + loads_section(answer, now),
                {.kernel_code = true, .tasks = !answer.processes().empty()});
}

std::string unused_modules_text(const v1::UnusedModulesAnswer& answer) {
  const std::string loaded = count_of(answer.loaded(), "loaded module");
  if (answer.rows().empty()) {
    return framed(answer.coverage(), fmt::format("Of {}, none is without samples.\n", loaded));
  }
  Table table({{"MODULE"}, {"VERDICT"}, prose_column("WHY")});
  for (const v1::UnusedModule& row : answer.rows()) {
    table.add({row.name(), row.verdict(), uses_in_words(row)});
  }
  const std::string summary = fmt::format(
      "Without samples: {} of {}. Each used less than {:.3g}% of one CPU, with 95% confidence; a "
      "longer range lowers that bound.",
      answer.rows_size() + answer.omitted(), loaded, 100 * answer.rows(0).at_most_cores());
  return framed(
      answer.coverage(),
      fmt::format("{}\n{}{}\n{}", wrap(summary), table.text(), omitted_note(answer.omitted()),
                  wrap("\"No use found\" is no proof that a module can go: some are "
                       "needed only now and then, or hook in without a trace.")),
      {.kernel_code = true});
}

}  // namespace kheat
