#include "daemon/kernel/sampling/raw_samples.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <iterator>

#include "bpf/common/thread.h"

namespace kheat {

TaskName to_task_name(std::string_view text) {
  TaskName name{};
  text.copy(name.data(), name.size() - 1);
  return name;
}

std::string RawThread::whole_name() const {
  std::string whole(text_of(name));
  whole += text_of(rest_of_name);
  if (queue[0] != 0) whole.append("+").append(text_of(queue));
  return whole;
}

RawThread to_raw_thread(const sample_thread& thread) {
  RawThread raw{.process = {thread.pid, thread.exec_id, mono_from_ns(thread.started)},
                .tid = thread.tid,
                .cgroup = thread.cgroup,
                .name = std::bit_cast<TaskName>(thread.name)};
  raw.process_name =
      thread.kind == USER_THREAD ? std::bit_cast<TaskName>(thread.process_name) : raw.name;
  if (thread.kind == KERNEL_THREAD) {
    raw.rest_of_name = std::bit_cast<decltype(raw.rest_of_name)>(thread.rest_of_name);
  } else if (thread.kind == QUEUE_WORKER) {
    std::memcpy(raw.rest_of_name.data(), thread.worker.rest_of_name,
                sizeof(thread.worker.rest_of_name));
    raw.queue = std::bit_cast<decltype(raw.queue)>(thread.worker.queue);
  }
  return raw;
}

void RawWindow::extend(RawWindow next) {
  end = next.end;
  rates |= next.rates;
  rows.insert(rows.end(), next.rows.begin(), next.rows.end());
  std::move(next.addresses.begin(), next.addresses.end(), std::back_inserter(addresses));
  for (const RawCpu& cpu : next.cpus) {
    const auto at = std::partition_point(cpus.begin(), cpus.end(), [&](const RawCpu& known) {
      return known.tally.cpu < cpu.tally.cpu;
    });
    if (at == cpus.end() || at->tally.cpu != cpu.tally.cpu) {
      cpus.insert(at, cpu);
      continue;
    }
    const double share = ratio(cpu.tally.covered, at->tally.covered + cpu.tally.covered);
    at->slowest = std::lerp(at->slowest, cpu.slowest, share);
    at->fastest = std::lerp(at->fastest, cpu.fastest, share);
    at->starved += cpu.starved;
    at->tally += cpu.tally;
    at->busy_period += cpu.busy_period;
    at->busy_time += cpu.busy_time;
  }
}

}  // namespace kheat
