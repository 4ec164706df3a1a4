#include "daemon/export/export.h"
#include "daemon/export/html/page.h"
#include "daemon/export/html/page_data.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/origin.h"
#include "daemon/query/views/annotate.h"

namespace kheat {
namespace {

constexpr std::size_t kListedFunctions = 10;
constexpr std::uint32_t kListedInstructions = 600;

// Two ranges have few pids in common, so a comparison goes by the name of the process. So does a
// range of which only the end has threads and CPUs: they would each get only a part of their time.
CellDetail detail_of_report(const QueryInput& input, bool comparing) {
  if (!comparing && input.archive.resolution(input.range).threads) return {};
  return {.cpus = false, .tasks = CellDetail::Tasks::processes};
}

}  // namespace

v1::ExportAnswer export_html(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options) {
  const v1::Filter& filter = request.filter();
  PageContents contents(input, filter, detail_of_report(input, options.before.has_value()));
  contents.title = request.title();
  contents.findings = {request.findings().begin(), request.findings().end()};
  const bool of_cpu_time = contents.measure == kCpuTime;
  const bool two_kernels =
      options.before && origin_of(options.before->archive)["kernel"] != contents.origin["kernel"];
  if (two_kernels) contents.samples.merge_kernel_clones();
  if (options.before) {
    contents.samples.prepare_to_compare();
    contents.add_step(*options.before, options.locate);
    contents.add_step(input, options.locate);
  } else {
    contents.add_timeline(options.locate);
    contents.add_events();
    // Findings and listings go by the frames as they were sampled.
    if (of_cpu_time) contents.add_verdict(input);
    if (options.add_marks) options.add_marks(contents.parts);
    add_trace_tables(contents.parts);
  }
  if (of_cpu_time && options.list && !has_several_hosts(input)) {
    contents.listings =
        annotate_hottest(input, filter, options.list, kListedFunctions, kListedInstructions);
  }
  // Across two kernels the page merges a function's clones, so it has no row for a clone's listing.
  std::erase_if(contents.listings, [&](const v1::AnnotateAnswer& listing) {
    return two_kernels && without_clone_suffixes(listing.name()) != listing.name();
  });

  v1::ExportAnswer answer;
  *answer.mutable_coverage() = contents.coverages.back();
  for (const ReportSamples::Cell& cell : contents.samples.cells()) {
    answer.set_matched(answer.matched() + cell.samples);
  }
  std::string& page = *answer.mutable_content();
  page = kPageBeforeData;
  append_page_data(contents, page);
  page += kPageAfterData;
  return answer;
}

}  // namespace kheat
