#include "daemon/export/html/page_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/text.h"
#include "common/version.h"
#include "daemon/base/memory_meter.h"
#include "daemon/model/owner.h"
#include "daemon/model/wait_causes.h"
#include "daemon/query/engine/script_lines.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

using PageJson = nlohmann::json;
using ReportCell = ReportSamples::Cell;

// JavaScript's numbers are exact to 2^53, which nanoseconds since 1970 are beyond.
std::int64_t milliseconds(Nanos time) { return time / kMillisecond; }
std::int64_t milliseconds(WallTime time) { return milliseconds(time.time_since_epoch()); }

PageJson coverage_json(const v1::Coverage& coverage, bool comparing) {
  std::vector<std::string> bounds;
  for (const v1::BoundMet& bound : coverage.bounds()) {
    if (!bound.notice().empty()) bounds.push_back(bound.notice());
  }
  const std::string sums = host_sum_note(coverage, !comparing);
  if (!sums.empty()) bounds.push_back(sums);
  return {
      {"bounds", bounds},
      {"hosts", host_names(coverage, 3)},
      {"hostCount", coverage.hosts_size()},
      {"from", milliseconds(wall_from_ns(coverage.from_unix_ns()))},
      {"to", milliseconds(wall_from_ns(coverage.to_unix_ns()))},
      {"seconds", coverage.covered_seconds()},
      {"resolution", coverage.resolution_seconds()},
      {"event", coverage.event()},
      {"frequency", coverage.frequency()},
      {"rate", rate_of_samples(coverage)},
      {"rateVaries", coverage.has_lowest_frequency()},
      {"cpus", coverage.cpus()},
      {"samples", coverage.samples()},
      {"idle", coverage.idle()},
      {"lost", coverage.lost()},
      {"unseen", coverage.unseen()},
      {"steal", coverage.steal_cores()},
      {"leftOut", left_out_note(coverage)},
      {"interruptsOff", interrupts_off_note(coverage)},
      {"scoped", coverage.scoped()},
      {"kernelHidden", coverage.kernel_hidden()},
      {"dropped", std::vector<std::string>(coverage.dropped().begin(), coverage.dropped().end())}};
}

template <typename Entries, typename Convert>
PageJson json_list(const Entries& entries, Convert convert) {
  PageJson list = PageJson::array();
  for (const auto& entry : entries) list.push_back(convert(entry));
  return list;
}

PageJson range_json(TimeRange range) {
  return {{"from", milliseconds(range.from)}, {"to", milliseconds(range.to)}};
}

PageJson step_json(const ReportSamples::Step& step) {
  PageJson json = range_json(step.range);
  PageJson cpus = PageJson::object();
  for (const auto& [cpu, time] : step.cpus) {
    cpus[std::to_string(cpu == kAnyCpu ? -1 : cpu)] = {milliseconds(time.covered),
                                                       milliseconds(time.unknown)};
  }
  json["seconds"] = to_seconds(step.covered);
  json["cpus"] = std::move(cpus);
  return json;
}

// "file.c:12", with what was inlined there and the line's text where they are known.
std::string source_of(const v1::InstructionRow& row, const v1::AnnotateAnswer& answer) {
  if (row.file().empty()) return "";
  std::string source =
      fmt::format("{}:{}", row.file().substr(row.file().rfind('/') + 1), row.line());
  if (!row.inlined().empty()) source += fmt::format(" ({})", *row.inlined().rbegin());
  for (const v1::SourceRow& line : answer.source()) {
    if (line.line() == row.line() && line.file() == row.file() && line.has_text()) {
      return fmt::format("{}  {}", source, trim(line.text()));
    }
  }
  return source;
}

PageJson listing_json(const v1::AnnotateAnswer& answer) {
  const v1::CodeVersion& version = answer.versions(0);
  const auto instruction_json = [&](const v1::InstructionRow& row) -> PageJson {
    return {{"offset", row.has_offset() ? row.offset() : -1},
            {"text", row.instruction()},
            {"source", source_of(row, answer)},
            {"samples", row.samples()},
            {"version", row.version()},
            {"skipped", row.skipped()}};
  };
  return {{"module", answer.module()},
          {"kind", answer.kind()},
          {"name", answer.name()},
          {"note", std::string(trim(version.note() + ' ' + version.fix()))},
          {"instructions", json_list(answer.rows(), instruction_json)}};
}

void add_parts_json(const ReportParts& parts, PageJson& data) {
  data["marks"] = json_list(parts.marks, [](const ReportParts::Mark& mark) -> PageJson {
    return {{"from", milliseconds(mark.from)},
            {"to", milliseconds(mark.to)},
            {"kind", mark.kind},
            {"text", mark.text}};
  });
  data["lead"] = parts.lead;
  data["tables"] = json_list(parts.tables, [](const ReportParts::Table& table) -> PageJson {
    return {{"title", table.title},
            {"note", table.note},
            {"columns", table.columns},
            {"rows", table.rows}};
  });
}

// The page numbers only whole functions, and keeps the line of a node apart.
struct PageFunctions {
  explicit PageFunctions(const NameTable& names) {
    for (const Symbol& symbol : names.symbols()) {
      const bool is_whole = symbol.function == numbers.size();
      numbers.push_back(is_whole ? static_cast<std::uint32_t>(whole.size())
                                 : numbers[symbol.function]);
      if (is_whole) whole.push_back(&symbol);
    }
  }

  std::vector<const Symbol*> whole;
  std::vector<std::uint32_t> numbers;  // by symbol
};

void add_functions_json(const PageFunctions& functions, PageJson& data) {
  data["functionNames"] =
      json_list(functions.whole, [](const Symbol* symbol) { return symbol->name; });
  PageJson& scripts = data["scripts"] = PageJson::object();
  PageJson& inlined = data["inlined"] = PageJson::array();
  PageJson& queued = data["queued"] = PageJson::array();
  const std::array queue_markers{fmt::format("[{}]", kQueuedCause),
                                 fmt::format("[{}]", kThrottledCause)};
  for (const Symbol* symbol : functions.whole) {
    const std::uint32_t number = functions.numbers[symbol->function];
    if (symbol->place.inlined) inlined.push_back(number);
    if (std::ranges::count(queue_markers, symbol->name) != 0) queued.push_back(number);
    if (!symbol->is_script()) continue;
    scripts[std::to_string(number)] = {{"kind", frame_kind(symbol->language)},
                                       {"file", symbol->place.file},
                                       {"line", symbol->place.first_line}};
  }
}

void add_names_json(const ReportSamples& samples, PageJson& data) {
  data["modules"] = json_list(samples.names().modules(), [](const Module& module) -> PageJson {
    return {{"name", module.name}, {"kind", name_of(module.kind)}, {"kernel", module.kernel}};
  });
  add_functions_json(PageFunctions(samples.names()), data);
  data["tasks"] = json_list(samples.tasks(), [](const ReportSamples::Task& task) -> PageJson {
    return {{"pid", task.pid},
            {"tid", task.tid},
            {"process", task.process},
            {"name", task.name},
            {"host", task.host}};
  });
  data["works"] = json_list(samples.works(), [](const ReportSamples::KernelWork& work) -> PageJson {
    return {{"subsystem", name_of(work.subsystem)},
            {"builtin", work.builtin},
            {"syscall", work.syscall}};
  });
  data["steps"] = json_list(samples.steps(), step_json);
  data["dropped"] = samples.dropped();
  data["events"] = samples.events();
}

std::string json_text(const PageContents& contents) {
  // A JSON value allocates in its destructor, where a throw would end the daemon.
  const MemoryMeter::Lenient with_json;
  const Measure& measure = contents.measure;
  const bool sampled = !contents.coverages.empty() && contents.coverages.back().sampled();
  PageJson data{{"title", contents.title},
                {"findings", contents.findings},
                {"why", PageJson::parse(contents.why)},
                {"filters", contents.filters},
                {"origin", contents.origin},
                {"measure",
                 {{"name", measure.name},
                  {"noun", sampled ? kCpuTime.noun : measure.noun},
                  {"whole", measure.whole},
                  {"time", measure.is_time()},
                  {"event", measure.is_event},
                  {"fillsCpus", measure.fills_cpus},
                  {"contexts", measure.has(kByContext)}}},
                {"coverages", json_list(contents.coverages,
                                        [&](const v1::Coverage& coverage) {
                                          return coverage_json(coverage,
                                                               contents.coverages.size() > 1);
                                        })},
                {"history", contents.history ? range_json(*contents.history) : nullptr},
                {"recorded", !contents.parts.input.archive.origin().empty()},
                {"version", version()},
                {"windows", contents.windows},

                {"windowsRead", contents.windows_read}};
  data["listings"] = json_list(contents.listings, listing_json);
  add_names_json(contents.samples, data);
  add_parts_json(contents.parts, data);
  return data.dump(-1, ' ', true, PageJson::error_handler_t::replace);
}

// The long lists of numbers go straight into the text: as JSON values they take five times the
// room.
template <typename Entries, typename Number>
void append_column(std::string_view key, const Entries& entries, Number number, std::string& page) {
  page.append(",\"").append(key).append("\":[");
  for (const auto& entry : entries) {
    const fmt::format_int digits(number(entry));
    page.append(digits.data(), digits.size()) += ',';
  }
  if (page.back() == ',') page.pop_back();
  page += ']';
}

void append_columns(const ReportSamples& samples, bool is_time, std::string& page) {
  const PageFunctions functions(samples.names());
  append_column(
      "functionModules", functions.whole, [](const Symbol* symbol) { return symbol->module; },
      page);
  append_column(
      "functionBuiltins", functions.whole, [](const Symbol* symbol) { return symbol->builtin; },
      page);

  // Differences are shorter to write than ids.
  const std::vector<CallTree::Node>& nodes = samples.tree().nodes();
  append_column(
      "nodeParentDistances", nodes,
      [&](const CallTree::Node& node) { return &node - nodes.data() - node.parent; }, page);
  append_column(
      "nodeFunctions", nodes,
      [&](const CallTree::Node& node) { return functions.numbers[node.symbol]; }, page);
  const bool has_lines = functions.whole.size() < functions.numbers.size();
  append_column(
      "nodeLines", std::span(nodes).first(has_lines ? nodes.size() : 0),
      [&](const CallTree::Node& node) { return samples.names().symbols()[node.symbol].place.line; },
      page);

  const auto column = [&](std::string_view key, auto number) {
    append_column(key, samples.cells(), number, page);
  };
  NodeId previous = kNone;
  column("cellNodeIncrements", [&](const ReportCell& cell) {
    return cell.key.node - std::exchange(previous, cell.key.node);
  });
  column("cellOffsets", [](const ReportCell& cell) {
    return cell.key.offset == ReportSamples::kNoOffset ? -1 : std::int64_t{cell.key.offset};
  });
  column("cellTasks", [](const ReportCell& cell) { return cell.key.task; });
  column("cellPayers", [](const ReportCell& cell) { return cell.key.payer; });
  column("cellWorks", [](const ReportCell& cell) { return cell.key.work; });
  column("cellSteps", [](const ReportCell& cell) { return int{cell.key.step}; });
  column("cellCpus",
         [](const ReportCell& cell) { return cell.key.cpu == kAnyCpu ? -1 : cell.key.cpu; });
  column("cellContexts", [](const ReportCell& cell) { return static_cast<int>(cell.key.context); });
  column("cellSamples", [](const ReportCell& cell) { return cell.samples; });
  column("cellAmounts", [is_time](const ReportCell& cell) {
    if (!is_time) return cell.value;
    // The shortest wait still shows.
    return std::max<std::int64_t>((Nanos(cell.value) + kMicrosecond / 2) / kMicrosecond,
                                  cell.value > 0 ? 1 : 0);
  });
}

}  // namespace

void append_page_data(const PageContents& contents, std::string& page) {
  std::string text = json_text(contents);
  text.pop_back();  // the object stays open for the columns
  for (const char c : text) {
    if (c == '<') {
      page += "\\u003c";
    } else {
      page += c;
    }
  }
  append_columns(contents.samples, contents.measure.is_time(), page);
  page += '}';
}

}  // namespace kheat
