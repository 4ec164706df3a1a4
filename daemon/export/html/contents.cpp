#include "daemon/export/html/contents.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/glob.h"
#include "daemon/base/memory_meter.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/measures.h"
#include "daemon/query/engine/origin.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/source/source_archive.h"
#include "proto/json.h"

namespace kheat {
namespace {

constexpr std::uint32_t kListedFindings = 5;
constexpr std::size_t kMostEventMarks = 500;

std::vector<std::string> filter_words(const v1::Filter& filter) {
  std::vector<std::string> words;
  const auto add = [&](std::string_view option, const auto& values) {
    if (!values.empty()) words.push_back(fmt::format("{} {}", option, fmt::join(values, ",")));
  };
  add("--host", filter.hosts());
  add("--module", filter.modules());
  add("--subsystem", filter.subsystems());
  add("--syscall", filter.syscalls());
  add("--function", filter.functions());
  add("--pid", filter.pids());
  add("--comm", filter.comms());
  add("--cgroup", filter.cgroups());
  add("--container", filter.containers());
  add("--pod", filter.pods());
  add("--cpu", filter.cpus());
  add("--context", filter.contexts());
  add("thread", filter.tids());
  if (filter.has_interrupted()) {
    words.emplace_back(filter.interrupted() ? "interrupts" : "own work");
  }
  if (filter.kernel()) words.emplace_back("--kernel");
  if (filter.user()) words.emplace_back("--user");
  if (filter.inline_frames()) words.emplace_back("--inline");
  return words;
}

ReportParts::Mark event_mark(const Event& event) {
  std::string text = event.name;
  if (event.image_kind == ImageKind::bpf) text = "BPF program " + text;
  const auto reason = event.details.find("reason");
  if (reason != event.details.end()) text += (text.empty() ? "" : ": ") + reason->second;
  return {event.time, event.time + event.duration, std::string(name_of(event.kind)), text};
}

// Each host is judged alone, and the costliest findings of all are listed.
v1::WhyAnswer why_on_each_host(v1::WhyRequest request, const QueryInput& input) {
  v1::WhyAnswer all;
  request.mutable_filter()->clear_hosts();
  std::map<std::string, std::size_t> verdicts;  // of the hosts without findings
  std::size_t troubled = 0;
  const std::vector<QueryInput> hosts = each_host(input);
  for (const QueryInput& host : hosts) {
    const v1::WhyAnswer answer = why_view(request, host);
    ++(answer.rows().empty() ? verdicts[answer.summary()] : troubled);
    all.set_omitted(all.omitted() + answer.omitted());
    for (const v1::Finding& row : answer.rows()) {
      v1::Finding& finding = *all.add_rows() = row;
      finding.set_title(fmt::format("{}, on {}", row.title(), host.host));
      if (std::ranges::count(row.command(), "--host") != 0) continue;
      finding.add_command("--host");
      finding.add_command(literal_glob(host.host));
    }
  }
  all.set_omitted(all.omitted() +
                  keep_first(*all.mutable_rows(), request.limit(),
                             [](const auto& a, const auto& b) { return a.cores() > b.cores(); }));
  std::vector<std::string> sentences;
  if (troubled > 0) {
    sentences.push_back(
        fmt::format("There are findings on {} of {} hosts.", troubled, hosts.size()));
  }
  for (const auto& [verdict, count] : verdicts) {
    sentences.push_back(count == hosts.size() ? verdict
                                              : fmt::format("On {} of them: {}", count, verdict));
  }
  all.set_summary(fmt::format("{}", fmt::join(sentences, " ")));
  return all;
}

}  // namespace

PageContents::PageContents(const QueryInput& input, const v1::Filter& filter,
                           const CellDetail& detail)
    : filters(filter_words(filter)),
      origin(origin_of(input.archive)),
      measure(measure_of(input, filter)),
      samples(detail),
      parts{input, filter} {}

void PageContents::add_timeline(const code::LocateFunction& locate) {
  coverages.push_back(view_with_source(
      parts.input, parts.filter, {}, locate,
      [&](const QueryInput& in) { return samples.add_timeline(in, parts.filter); }));
}

void PageContents::add_step(const QueryInput& side, const code::LocateFunction& locate) {
  coverages.push_back(view_with_source(side, parts.filter, {}, locate, [&](const QueryInput& in) {
    return samples.add_step(in, parts.filter);
  }));
}

// If there are too many events, those about code that was sampled matter most, and then the newest.
void PageContents::add_events() {
  std::set<std::string_view> sampled;
  for (const Module& module : samples.names().modules()) sampled.insert(module.name);
  std::vector<std::pair<bool, ReportParts::Mark>> marks;
  std::size_t omitted = 0;
  for (const QueryInput& host : each_host(parts.input)) {
    for (const Event& event : host.archive.events(host.range)) {
      marks.emplace_back(event.image_kind == ImageKind::unknown || sampled.contains(event.name),
                         event_mark(event));
      if (has_several_hosts(parts.input)) marks.back().second.text += " on " + host.host;
    }
    omitted += keep_first(marks, kMostEventMarks, [](const auto& a, const auto& b) {
      return std::pair(a.first, a.second.from) > std::pair(b.first, b.second.from);
    });
  }
  for (auto& [matters, mark] : marks) parts.marks.push_back(std::move(mark));
  if (omitted == 0) return;
  const WallTime start = parts.input.range.from;
  parts.marks.push_back(
      {start, start, "notice", fmt::format("{} more events are left out", omitted)});
}

void PageContents::add_verdict(const QueryInput& input) {
  v1::WhyRequest request;
  *request.mutable_filter() = parts.filter;
  request.mutable_filter()->clear_measure();
  request.set_limit(kListedFindings);
  v1::WhyAnswer answer =
      has_several_hosts(input) ? why_on_each_host(request, input) : why_view(request, input);
  answer.clear_coverage();
  // A JSON value allocates in its destructor, where a throw would end the daemon.
  const MemoryMeter::Lenient with_json;
  why = to_json(answer);
}

}  // namespace kheat
