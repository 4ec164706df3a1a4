#include "daemon/export/export.h"

#include <fmt/format.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/source/source_archive.h"

namespace kheat {

v1::ExportAnswer export_view(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options) {
  if (!request.by().empty() && request.format() != "folded" && request.format() != "svg") {
    throw UsageError("--by is only for folded stacks and svg",
                     "the other formats hold those groups anyway", "leave it out");
  }
  if (request.format() == "html") return export_html(request, input, options);
  if (options.before) throw UsageError("only an HTML report can compare", "", "use --format html");
  if (request.format() != "folded" && request.format() != "pprof" && request.format() != "svg") {
    throw UsageError(fmt::format("cannot export as {}", in_quotes(request.format())), "",
                     "use folded, pprof, html or svg");
  }
  return view_with_source(input, request.filter(), {}, options.locate, [&](const QueryInput& in) {
    if (request.format() == "svg") return export_svg(request, in);
    return request.format() == "folded" ? export_folded(request.filter(), in, request.by())
                                        : export_pprof(request.filter(), in);
  });
}

v1::ExportAnswer off_cpu_view(const v1::OffCpuRequest& request, const QueryInput& input,
                              const ExportOptions& options) {
  v1::ExportRequest plain;
  *plain.mutable_filter() = request.filter();
  plain.mutable_filter()->set_measure(kWaits.name);
  plain.mutable_filter()->set_idle_waits(request.all());
  plain.set_format(request.format());
  plain.set_title(request.title());
  return export_view(plain, input, options);
}

}  // namespace kheat
