#pragma once

namespace kheat {

// Puts the calling thread ahead of ordinary tasks, at nice -20. Threads and processes that it
// starts do not inherit that. A priority or policy that the operator chose stays as it is. Returns
// 0, or the errno of a refusal.
int raise_thread_priority();

}  // namespace kheat
