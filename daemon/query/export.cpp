#include <fmt/core.h>

#include "common/error.h"
#include "daemon/query/folded.h"
#include "daemon/query/scan.h"
#include "daemon/query/views.h"

namespace kheat {
namespace {

v1::ExportAnswer export_folded(const v1::ExportRequest& request, const Source& source) {
  struct Sink : RowSink {
    FoldedStacks stacks;
    std::uint64_t samples = 0;

    void enter(const Catalog& catalog) override { stacks.enter(catalog); }
    void add(const Window& /*window*/, std::span<const Row> rows) override {
      for (const Row& row : rows) {
        stacks.add(row.thread, row.stack, row.weight.samples);
        samples += row.weight.samples;
      }
    }
  } sink;
  v1::ExportAnswer answer;
  *answer.mutable_coverage() = scan_rows(source, request.filter(), {.threads = true}, sink);
  answer.set_matched(sink.samples);
  answer.set_content(sink.stacks.text());
  return answer;
}

}  // namespace

v1::ExportAnswer export_view(const v1::ExportRequest& request, const Source& source) {
  if (request.format() == "folded") return export_folded(request, source);
  throw UsageError(fmt::format("cannot export as \"{}\"", request.format().substr(0, 80)), "",
                   "use folded");
}

}  // namespace kheat
