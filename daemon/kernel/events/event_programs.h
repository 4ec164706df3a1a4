#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "daemon/kernel/tracing/trace_programs.h"

namespace kheat {

// As the functions of trace_programs.h, for the event of this name. Its sites are those of
// bpf/tracers/events.h, and their totals count events. It watches no CPU until leave_out().
std::unique_ptr<TraceProgram> trace_event(std::string_view name, std::optional<int> scope,
                                          const BpfMaps& sampler);

}  // namespace kheat
