#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "daemon/export/html/parts.h"
#include "daemon/model/listing.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/profile.pb.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {

// What the time in the rows is. Waits are exported through an Archive that presents them as rows,
// with their count as `samples`.
enum class Measure : std::uint8_t { cpu, waiting };

struct ExportOptions {
  Measure measure = Measure::cpu;
  // HTML only: the report is then a comparison, from this source to the request's.
  std::optional<QueryInput> before;
  // HTML only: disassembles the hottest functions. If empty, the report has no code.
  code::ListFunction list;
  // HTML only: adds what the layers above know. May be empty.
  std::function<void(ReportParts&)> add_parts;
};

// As the views of views.h. Folded lines of waits count microseconds.
v1::ExportAnswer export_view(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options = {});

// Throws Error if a range that is not empty has no trace of waits.
v1::ExportAnswer off_cpu_view(const v1::OffCpuRequest& request, const QueryInput& input);

// Adds tables to an HTML report, for each trace that was on and that its filter applies to.
void add_trace_tables(ReportParts& parts);

// The formats. Any thread.
v1::ExportAnswer export_folded(const v1::Filter& filter, const QueryInput& input, Measure measure);
v1::ExportAnswer export_pprof(const v1::Filter& filter, const QueryInput& input, Measure measure);
v1::ExportAnswer export_html(const v1::ExportRequest& request, const QueryInput& input,
                             const ExportOptions& options);

}  // namespace kheat
