#pragma once

#include <string>
#include <string_view>

#include "client/output/table.h"
#include "common/error.h"
#include "kheat/v1/trace.pb.h"

// The answers of trace.proto, for people.
namespace kheat {

Table waits_table(const v1::LatencyAnswer& answer);
Table blocked_table(const v1::LatencyAnswer& answer);
Table locks_table(const v1::LocksAnswer& answer);
Table interrupts_table(const v1::InterruptsAnswer& answer);
Table vms_table(const v1::KvmAnswer& answer);
Table exits_table(const v1::KvmAnswer& answer);

// Each row's stacks, with a blank line before each.
std::string wait_stacks_text(const v1::LatencyAnswer& answer);

// A headline, the tables, and what the tracing cost.
std::string latency_text(const v1::LatencyAnswer& answer);
std::string locks_text(const v1::LocksAnswer& answer);
std::string interrupts_text(const v1::InterruptsAnswer& answer);
std::string kvm_text(const v1::KvmAnswer& answer);

// For an answer over a range in which the trace was off. `trace` is its name in --trace.
Error not_traced(std::string_view trace, bool recorded);

}  // namespace kheat
