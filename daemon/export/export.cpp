#include "daemon/export/export.h"

#include <fmt/core.h>

#include "common/error.h"

namespace kheat {

v1::ExportAnswer export_view(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options) {
  if (request.format() == "html") return export_html(request, input, options);
  if (options.before) throw UsageError("only an HTML report can compare", "", "use --format html");
  if (request.format() == "folded") return export_folded(request.filter(), input, options.measure);
  if (request.format() == "pprof") return export_pprof(request.filter(), input, options.measure);
  throw UsageError(fmt::format("cannot export as \"{}\"", request.format().substr(0, 80)), "",
                   "use folded, pprof or html");
}

}  // namespace kheat
