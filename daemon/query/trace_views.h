#pragma once

#include "daemon/query/source.h"
#include "kheat/v1/trace.pb.h"

// The views of trace.proto. Each ignores its request's `range`, which the source has resolved.
// Any thread.
namespace kheat {

namespace v1 {
class ExportAnswer;
}
struct ReportParts;

v1::LatencyAnswer latency_view(const v1::LatencyRequest& request, const Source& source);
v1::InterruptsAnswer interrupts_view(const v1::InterruptsRequest& request, const Source& source);
v1::KvmAnswer kvm_view(const v1::KvmRequest& request, const Source& source);
// Throws Error if a range that is not empty has no trace of waits.
v1::ExportAnswer off_cpu_view(const v1::OffCpuRequest& request, const Source& source);

// Adds tables to an HTML report, for each trace that was on and that its filter applies to.
void add_trace_tables(ReportParts& parts);

}  // namespace kheat
