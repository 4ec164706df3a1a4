#pragma once

#include "daemon/query/engine/query_input.h"
#include "kheat/v1/trace.pb.h"

// The views of trace.proto. Each ignores its request's `range`, which the input has resolved.
// Any thread.
namespace kheat {

v1::LatencyAnswer latency_view(const v1::LatencyRequest& request, const QueryInput& input);
v1::LocksAnswer locks_view(const v1::LocksRequest& request, const QueryInput& input);
v1::InterruptsAnswer interrupts_view(const v1::InterruptsRequest& request, const QueryInput& input);
v1::KvmAnswer kvm_view(const v1::KvmRequest& request, const QueryInput& input);
}  // namespace kheat
