#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/error.h"
#include "daemon/base/memory_meter.h"
#include "daemon/export/export.h"
#include "daemon/export/html/page.h"
#include "daemon/export/html/page_data.h"
#include "daemon/export/html/samples.h"
#include "daemon/query/engine/origin.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/source/source_archive.h"
#include "daemon/query/views/annotate.h"
#include "proto/json.h"

namespace kheat {
namespace {

constexpr std::size_t kListedFunctions = 10;
constexpr std::uint32_t kListedInstructions = 600;
constexpr std::uint32_t kListedFindings = 5;
constexpr std::size_t kMostEventMarks = 500;

std::vector<std::string> filter_words(const v1::Filter& filter) {
  std::vector<std::string> words;
  const auto add = [&](std::string_view option, const auto& values) {
    if (!values.empty()) words.push_back(fmt::format("{} {}", option, fmt::join(values, ",")));
  };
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

// If there are too many events, those about code that was sampled matter most, and then the newest.
std::vector<ReportParts::Mark> event_marks(const QueryInput& input, const NameTable& names) {
  std::vector<Event> events = input.archive.events(input.range);
  std::reverse(events.begin(), events.end());
  std::set<std::string_view> sampled;
  for (const Module& module : names.modules()) sampled.insert(module.name);
  std::stable_partition(events.begin(), events.end(), [&](const Event& event) {
    return event.image_kind == ImageKind::unknown || sampled.contains(event.name);
  });
  std::vector<ReportParts::Mark> marks;
  for (const Event& event : events) {
    if (marks.size() == kMostEventMarks) {
      marks.push_back({input.range.from, input.range.from, "notice",
                       fmt::format("{} more events are left out", events.size() - marks.size())});
      break;
    }
    marks.push_back(event_mark(event));
  }
  return marks;
}

std::string why_json(const v1::Filter& filter, const QueryInput& input) {
  v1::WhyRequest request;
  *request.mutable_filter() = filter;
  request.mutable_filter()->clear_measure();
  request.set_limit(kListedFindings);
  v1::WhyAnswer answer = why_view(request, input);
  answer.clear_coverage();
  // A JSON value allocates in its destructor, where a throw would end the daemon.
  const MemoryMeter::Lenient with_json;
  return to_json(answer);
}

}  // namespace

v1::ExportAnswer export_html(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options) {
  const v1::Filter& filter = request.filter();
  ReportHeading heading{request.title(),
                        {request.findings().begin(), request.findings().end()},
                        filter_words(filter),
                        origin_of(input.archive),
                        measure_of(input, filter)};

  ReportSamples samples;
  ReportParts parts{input, filter};
  const bool two_kernels =
      options.before && origin_of(options.before->archive)["kernel"] != heading.origin["kernel"];
  if (two_kernels) samples.merge_kernel_clones();
  // Findings and listings go by the frames as they were sampled.
  const auto add_samples = [&](const QueryInput& side) {
    heading.coverages.push_back(
        view_with_source(side, filter, {}, options.locate, [&](const QueryInput& in) {
          return options.before ? samples.add_step(in, filter) : samples.add_timeline(in, filter);
        }));
  };
  if (options.before) add_samples(*options.before);
  add_samples(input);
  if (!options.before) {
    parts.marks = event_marks(input, samples.names());
    if (heading.measure == kCpuTime) heading.why = why_json(filter, input);
  }
  std::vector<v1::AnnotateAnswer> listings;
  if (heading.measure == kCpuTime && options.list) {
    listings = annotate_hottest(input, filter, options.list, kListedFunctions, kListedInstructions);
  }
  // Across two kernels the page merges a function's clones, so it has no row for a clone's listing.
  std::erase_if(listings, [&](const v1::AnnotateAnswer& listing) {
    return two_kernels && without_clone_suffixes(listing.name()) != listing.name();
  });
  if (heading.measure == kCpuTime && options.add_parts) options.add_parts(parts);

  v1::ExportAnswer answer;
  *answer.mutable_coverage() = heading.coverages.back();
  for (const ReportSamples::Cell& cell : samples.cells()) {
    answer.set_matched(answer.matched() + cell.samples);
  }
  std::string& page = *answer.mutable_content();
  page = kPageBeforeData;
  append_page_data(heading, samples, listings, parts, page);
  page += kPageAfterData;
  return answer;
}

}  // namespace kheat
