#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "daemon/export/html/parts.h"
#include "daemon/model/listing.h"
#include "daemon/model/locating.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/profile.pb.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {

struct ExportOptions {
  // HTML only: the report is then a comparison, from this input to the request's.
  std::optional<QueryInput> before;
  // HTML only: disassembles the hottest functions. If empty, the report has no code.
  code::ListFunction list;
  // HTML only: adds to the timeline what the layers above know. May be empty.
  std::function<void(ReportParts&)> add_marks;
  // Reads debug information, if the request asks for inlined functions or lines. May be empty.
  code::LocateFunction locate;
};

// As the views of views.h. Folded lines count samples of CPU time, microseconds of any other
// time, and otherwise the measure's own unit.
v1::ExportAnswer export_view(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options = {});

// export_view() with the measure "waits".
v1::ExportAnswer off_cpu_view(const v1::OffCpuRequest& request, const QueryInput& input,
                              const ExportOptions& options = {});

// Adds tables to an HTML report: for the trace of its measure, or in a report of CPU time for each
// trace that was on and that its filter applies to.
void add_trace_tables(ReportParts& parts);

// The formats. Any thread.
v1::ExportAnswer export_folded(v1::Filter filter, const QueryInput& input,
                               std::string_view by = {});
v1::ExportAnswer export_pprof(const v1::Filter& filter, const QueryInput& input);
v1::ExportAnswer export_svg(const v1::ExportRequest& request, const QueryInput& input);
v1::ExportAnswer export_html(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options);

}  // namespace kheat
