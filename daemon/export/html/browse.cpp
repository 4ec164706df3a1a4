#include "daemon/export/html/browse.h"

#include <fmt/format.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/export/html/page.h"
#include "daemon/export/html/page_data.h"
#include "daemon/query/estimate/quick_archive.h"
#include "daemon/query/views/annotate.h"

namespace kheat {
namespace {

using CellTasks = CellDetail::Tasks;

// A browser reads this many in a few tens of milliseconds.
constexpr std::size_t kMostBrowsedCells = 100'000;
constexpr std::uint32_t kMostBrowsedInstructions = 4000;

// Lanes of modules and subsystems need so little that summaries answer for them.
CellDetail detail_of_lanes(const std::string& lanes, const QueryInput& input) {
  CellDetail detail{.stacks = false,
                    .offsets = false,
                    .cpus = false,
                    .tasks = CellTasks::none,
                    .most_cells = 2 * kMostBrowsedCells};
  if (lanes == "process") {
    detail.tasks = CellTasks::processes;
  } else if (lanes == "thread") {
    detail.tasks =
        input.archive.resolution(input.range).threads ? CellTasks::threads : CellTasks::processes;
  } else if (lanes == "cpu") {
    detail.cpus = input.archive.resolution(input.range).cpus;
  } else if (!lanes.empty() && lanes != "module" && lanes != "subsystem" && lanes != "host") {
    throw UsageError(fmt::format("there are no lanes by {}", in_quotes(lanes)), "",
                     "use module, subsystem, process, thread, cpu or host");
  }
  return detail;
}

// One range, read quickly unless the request asks for exactness.
class BrowsedRange {
 public:
  BrowsedRange(const v1::PageRequest& request, const QueryInput& stored) : stored_(stored) {
    if (!request.exact()) quick_.emplace(stored, request.filter(), QuickArchive::Budget{});
    // Roll-ups are folded. Beside a side that is read whole, that would look like a change.
    if (request.has_before() && is(QuickArchive::Reading::rollups)) quick_.reset();
  }

  QueryInput input() const { return quick_ ? quick_->input() : stored_; }
  bool is(QuickArchive::Reading reading) const { return quick_ && quick_->reading() == reading; }

  void note_estimate(PageContents& contents) const {
    if (!is(QuickArchive::Reading::estimate)) return;
    contents.windows_read += quick_->windows_read();
    contents.windows += quick_->windows();
  }

 private:
  const QueryInput& stored_;
  std::optional<QuickArchive> quick_;
};

v1::ExportAnswer answer_with(const PageContents& contents) {
  v1::ExportAnswer answer;
  if (!contents.coverages.empty()) *answer.mutable_coverage() = contents.coverages.back();
  append_page_data(contents, *answer.mutable_content());
  return answer;
}

v1::ExportAnswer timeline_part(const v1::PageRequest& request, const QueryInput& input,
                               const ExportOptions& options) {
  PageContents contents(input, request.filter(), detail_of_lanes(request.lanes(), input));
  // Only a filter on functions can tell whether frames are inlined.
  contents.add_timeline(request.filter().functions().empty() ? nullptr : options.locate);
  contents.add_events();
  if (options.add_marks) options.add_marks(contents.parts);
  contents.history = input.archive.extent();
  return answer_with(contents);
}

v1::ExportAnswer profile_part(const v1::PageRequest& request, const QueryInput& input,
                              const ExportOptions& options) {
  const BrowsedRange range(request, input);
  const bool is_whole = range.is(QuickArchive::Reading::whole);
  // Where some windows lack threads, the others' would give each only a part of its time.
  const bool threads = !options.before && is_whole && input.archive.resolution(input.range).threads;
  PageContents contents(input, request.filter(),
                        {.offsets = false,
                         .cpus = false,
                         .tasks = threads ? CellTasks::threads : CellTasks::processes,
                         .most_cells = kMostBrowsedCells});
  if (options.before) {
    const BrowsedRange before(request, *options.before);
    before.note_estimate(contents);
    contents.samples.prepare_to_compare();
    contents.add_step(before.input(), options.locate);
  }
  range.note_estimate(contents);
  contents.add_step(range.input(), options.locate);
  if (options.before) return answer_with(contents);
  if (contents.measure == kCpuTime) contents.add_verdict(range.input());
  // For CPU time, looking for traces would mean opening every block that the quick reading spares.
  if (is_whole || request.exact()) add_trace_tables(contents.parts);
  return answer_with(contents);
}

v1::ExportAnswer code_part(const v1::PageRequest& request, const QueryInput& input,
                           const ExportOptions& options) {
  const BrowsedRange range(request, input);
  v1::AnnotateRequest annotate;
  *annotate.mutable_filter() = request.filter();
  annotate.mutable_filter()->clear_inline_frames();
  annotate.set_function(request.function());
  annotate.set_limit(kMostBrowsedInstructions);
  PageContents contents(input, request.filter(), {});
  range.note_estimate(contents);
  contents.listings.push_back(annotate_view(annotate, range.input(), options.list));
  return answer_with(contents);
}

// From the roll-ups that the page would read, but from all of them.
v1::ExportAnswer report_part(const v1::PageRequest& request, const QueryInput& input,
                             const ExportOptions& options) {
  constexpr QuickArchive::Budget kNoEstimate{.estimates = false};
  v1::ExportRequest report;
  *report.mutable_filter() = request.filter();
  if (options.before) return export_html(report, input, options);
  return export_html(report, QuickArchive(input, request.filter(), kNoEstimate).input(), options);
}

}  // namespace

v1::ExportAnswer page_view(const v1::PageRequest& request, const QueryInput& input,
                           const ExportOptions& options) {
  if (request.part() == "timeline") return timeline_part(request, input, options);
  if (request.part() == "profile") return profile_part(request, input, options);
  if (request.part() == "code") return code_part(request, input, options);
  if (request.part() == "report") return report_part(request, input, options);
  if (request.part() != "page") {
    throw UsageError(fmt::format("a page has no part called {}", in_quotes(request.part())), "",
                     "use page, timeline, profile, code or report");
  }
  v1::ExportAnswer answer;
  answer.set_content(std::string(kServedPage));
  return answer;
}

}  // namespace kheat
