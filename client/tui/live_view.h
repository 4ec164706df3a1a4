#pragma once

namespace kheat {

class Invocation;

// Whether `kheat top` was asked for a full-screen view: on a terminal, with no option that calls
// for a table.
bool wants_live_view(const Invocation& invocation);

// Runs it until the person quits. Returns the exit status.
int run_live_view(Invocation& invocation);

}  // namespace kheat
