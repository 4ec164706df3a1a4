#include "client/output/profile_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "client/output/counted_table.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/topics.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::string_view kUnloaded = "unloaded";

Column trend_column(double seconds, const v1::Coverage& coverage, WallTime now) {
  const Nanos span = std::llround(seconds) * kSecond;
  if (span == 0ns || now - wall_from_ns(coverage.to_unix_ns()) > 3 * kSecond || span > kMinute) {
    return {"TREND"};
  }
  return {span == kMinute ? "LAST MINUTE" : fmt::format("LAST {} S", span / kSecond)};
}

template <typename Row>
std::string trend_cell(const Row& row) {
  return sparkline({row.trend().data(), static_cast<std::size_t>(row.trend_size())});
}

std::string cycles_cell(bool counted, double per_second) {
  return counted ? with_prefix(per_second) : "";
}

// The core kernel, modules and user files are told apart by their names. BPF programs are not.
std::string module_title(const std::string& name, const std::string& kind) {
  return kind == "bpf" ? "bpf:" + name : name;
}

std::string main_context(const v1::ModuleRow& row) {
  const auto largest = [](const auto& amounts) {
    std::pair<double, std::string> most;
    for (const auto& entry : amounts) most = std::max(most, {entry.second, entry.first});
    return most.second;
  };
  return row.context_cores().empty() ? largest(row.contexts()) : largest(row.context_cores());
}

std::string unloaded_remark(const v1::ModuleRow& row, WallTime now) {
  if (row.loaded()) return "";
  if (!row.has_unloaded_unix_ns()) return std::string(kUnloaded);
  const WallTime time = wall_from_ns(row.unloaded_unix_ns());
  return fmt::format("{} {}", kUnloaded,
                     now - time < kHour ? format_ago(time, now) : format_moment(time, now));
}

std::string event_details(const v1::EventRow& event) {
  std::map<std::string, std::string> sorted;
  for (const auto& entry : event.details()) sorted[entry.first] = entry.second;
  std::vector<std::string> parts;
  if (event.has_seconds()) {
    parts.push_back("for " +
                    format_duration(Nanos(std::llround(event.seconds() * kSecond.count()))));
  }
  for (const auto& [key, value] : sorted) {
    if (!value.empty()) parts.push_back(key == "reason" ? value : fmt::format("{}={}", key, value));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

Table functions_table(const v1::TopAnswer& answer, const Column& trend) {
  CountedTable table(answer.coverage(), {figure_column("SELF"),
                                         figure_column("TOTAL"),
                                         figure_column("CYCLES/S"),
                                         trend,
                                         {"KIND"},
                                         name_column("MODULE"),
                                         name_column("FUNCTION")});
  const ShortPaths paths(answer.rows());
  for (const v1::TopRow& row : answer.rows()) {
    // A name such as "[waiting for a CPU]", or an exit's reason, is no code, and so in no module.
    const bool is_code = !answer.coverage().has_measure() || row.kind() != "unknown";
    const std::string kind = row.has_builtin() ? "builtin" : row.kind();
    table.add_row(row, {table.rate(row.self_cores()), table.rate(row.total_cores()),
                        cycles_cell(row.has_self_cycles_per_second(), row.self_cycles_per_second()),
                        trend_cell(row), kind == "vmlinux" ? "kernel" : (is_code ? kind : ""),
                        is_code ? module_of_function(row) : "", function_title(row, paths)});
  }
  return table.finish();
}

bool charges_scripts(const v1::TopAnswer& answer) {
  return answer.by() == "line" && std::ranges::any_of(answer.rows(), [](const v1::TopRow& row) {
           return row.charged() != row.self();
         });
}

Table lines_table(const v1::TopAnswer& answer) {
  CountedTable table(answer.coverage(),
                     {figure_column("CHARGED"), figure_column("SELF"), figure_column("TOTAL"),
                      name_column("LINE"), name_column("FUNCTION"), aside_column("MODULE")});
  const ShortPaths paths(answer.rows());
  const bool charges = charges_scripts(answer);
  for (const v1::TopRow& row : answer.rows()) {
    table.add_row(row, {charges ? table.rate(row.charged_cores()) : "",
                        table.rate(row.self_cores()), table.rate(row.total_cores()),
                        row.has_file() ? paths.place(row.file(), row.line()) : "?",
                        row.name() + (row.inlined() ? " (inlined)" : ""),
                        module_title(module_of_function(row), row.kind())});
  }
  return table.finish();
}

Table images_table(const v1::TopAnswer& answer, const Column& trend) {
  CountedTable table(answer.coverage(), {figure_column("CHARGED"),
                                         figure_column("SELF"),
                                         figure_column("TOTAL"),
                                         trend,
                                         {"KIND"},
                                         name_column("MODULE")});
  const auto add = [&](const v1::TopRow& row) {
    table.add_row(row, {table.rate(row.charged_cores()), table.rate(row.self_cores()),
                        table.rate(row.total_cores()), trend_cell(row),
                        row.kind() == "vmlinux" ? "kernel" : row.kind(), indented_name(row)});
  };
  for (const v1::TopRow& row : answer.rows()) {
    add(row);
    std::ranges::for_each(row.parts(), add);
  }
  return table.finish();
}

}  // namespace

Table top_table(const v1::TopAnswer& answer, WallTime now) {
  const Column trend = trend_column(answer.trend_seconds(), answer.coverage(), now);
  if (answer.by() == "function") return functions_table(answer, trend);
  if (answer.by() == "line") return lines_table(answer);
  if (answer.by() == "module") return images_table(answer, trend);

  const bool is_cpu = !answer.coverage().has_measure();
  const bool all_in_kernel = answer.by() == "subsystem" || answer.by() == "syscall";
  CountedTable table(answer.coverage(),
                     {figure_column(is_cpu ? "USAGE" : "TOTAL"), figure_column("KERNEL"),
                      figure_column("CYCLES/S"), trend, name_column("HOST"), figure_column("PID"),
                      figure_column("TID"), name_column(upper_case(answer.by())),
                      aside_column("PROCESS"), aside_column("POD"), aside_column("PATH")});
  for (const v1::TopRow& row : answer.rows()) {
    table.add_row(row, {table.rate(row.self_cores()),
                        is_cpu && !all_in_kernel ? percent(row.kernel_cores()) : "",
                        cycles_cell(row.has_self_cycles_per_second(), row.self_cycles_per_second()),
                        trend_cell(row), answer.by() == "host" ? "" : row.host(),
                        row.has_pid() ? std::to_string(row.pid()) : "",
                        row.has_tid() ? std::to_string(row.tid()) : "", row.name(), row.process(),
                        row.pod(), row.cgroup()});
  }
  return table.finish();
}

std::string top_note(const v1::TopAnswer& answer) {
  if (charges_scripts(answer)) {
    return "A script's line is charged for the native and kernel code that it calls.\n";
  }
  if (answer.by() == "line") return "";
  if (answer.by() == "comm" && answer.coverage().hosts_size() > 1) {
    return "A row adds up all hosts' processes of that name: --by process has each.\n";
  }
  std::string note;
  const auto is_of_script = [](const v1::TopRow& row) { return is_script_kind(row.kind()); };
  if (std::ranges::any_of(answer.rows(), is_of_script)) {
    note = "--by line ranks the lines of scripts, with the native code that they call.\n";
  }
  const auto can_be_split = [](const v1::TopRow& row) {
    return row.has_symbols() && !row.inlined();
  };
  if (std::ranges::any_of(answer.rows(), can_be_split)) {
    note += "Symbols that share a name are one row: kheat annotate NAME shows each.\n";
  }
  return note;
}

std::vector<const v1::ModuleRow*> modules_and_parts(const v1::ModulesAnswer& answer) {
  std::vector<const v1::ModuleRow*> rows;
  for (const v1::ModuleRow& row : answer.rows()) {
    rows.push_back(&row);
    for (const v1::ModuleRow& part : row.parts()) rows.push_back(&part);
  }
  return rows;
}

std::string builtins_note(const v1::ModulesAnswer& answer) {
  return std::ranges::any_of(answer.rows(), &v1::ModuleRow::parts_size)
             ? "Indented rows are built into vmlinux, and their time is part of its own.\n"
             : "";
}

Table modules_table(const v1::ModulesAnswer& answer, WallTime now) {
  CountedTable table(answer.coverage(),
                     {figure_column("CHARGED"),
                      figure_column("CYCLES/S"),
                      figure_column("SELF"),
                      figure_column("TOTAL"),
                      name_column("MODULE"),
                      {"CONTEXT"},
                      aside_column("HOTTEST FUNCTION"),
                      trend_column(answer.trend_seconds(), answer.coverage(), now),
                      {""}});
  for (const v1::ModuleRow* shown : modules_and_parts(answer)) {
    const v1::ModuleRow& row = *shown;
    // The trend's cell keeps room for the remark's first word, which may replace it.
    std::string trend = trend_cell(row);
    while (!row.loaded() && display_width(trend) < kUnloaded.size()) trend += ' ';
    table.add_row(
        row, {table.rate(row.charged_cores()),
              cycles_cell(row.has_charged_cycles_per_second(), row.charged_cycles_per_second()),
              table.rate(row.self_cores()), table.rate(row.total_cores()),
              module_title(indented_name(row), row.kind()), main_context(row),
              row.hottest_function(), trend, unloaded_remark(row, now)});
  }
  return table.finish();
}

// Only a fork indents: kernel stacks are too deep for a step to the right at every call.
Table tree_table(const v1::TreeAnswer& answer) {
  const auto count = static_cast<std::size_t>(answer.rows_size());
  const auto parent_of = [&](std::size_t index) -> std::size_t {
    const v1::TreeNode& node = answer.rows(static_cast<int>(index));
    return node.has_parent() && node.parent() < index ? node.parent() : count;
  };
  std::vector<std::size_t> children(count + 1);
  std::vector<std::size_t> last_child(count + 1);
  for (std::size_t i = 0; i < count; ++i) {
    ++children[parent_of(i)];
    last_child[parent_of(i)] = i;
  }

  // A name is cut by itself, since a deep branch would leave it no room in a column.
  constexpr std::size_t kLongestInTree = 96;
  const bool unicode = unicode_locale();
  const ShortPaths paths(answer.rows());
  std::vector<std::string> margins(count + 1);
  Table table({figure_column("TOTAL"), figure_column("SELF"), name_column("MODULE"),
               prose_column("FUNCTION")});
  for (std::size_t i = 0; i < count; ++i) {
    const v1::TreeNode& node = answer.rows(static_cast<int>(i));
    const std::size_t parent = parent_of(i);
    std::string lead = margins[i] = margins[parent];
    if (children[parent] > 1 && last_child[parent] == i) {
      lead += unicode ? "└ " : "` ";
      margins[i] += "  ";
    } else if (children[parent] > 1) {
      lead += unicode ? "├ " : "+ ";
      margins[i] += unicode ? "│ " : "| ";
    }
    table.add({rate_text(node.total_cores(), answer.coverage()),
               node.self() > 0 ? rate_text(node.self_cores(), answer.coverage()) : "",
               module_title(module_of_function(node), node.kind()),
               lead + cut_to(printable(function_title(node, paths)), kLongestInTree,
                             kLongestInTree / 3)});
  }
  return table;
}

Table events_table(const v1::EventsAnswer& answer, WallTime now) {
  Table table({{"TIME"},
               name_column("HOST"),
               {"EVENT"},
               {"KIND"},
               name_column("NAME"),
               prose_column("DETAILS")});
  for (const v1::EventRow& event : answer.rows()) {
    table.add({format_moment(wall_from_ns(event.time_unix_ns()), now),
               answer.coverage().hosts_size() > 1 ? event.host() : "", event.kind(),
               event.module_kind(), event.name(), event_details(event)});
  }
  return table;
}

std::string event_line(const v1::EventRow& event, WallTime now) {
  const std::string line = fmt::format("{}  {}{:<11} {:<10} {}  {}",
                                       format_moment(wall_from_ns(event.time_unix_ns()), now),
                                       event.has_host() ? event.host() + "  " : "", event.kind(),
                                       event.module_kind(), event.name(), event_details(event));
  return printable(trim(line));
}

}  // namespace kheat
