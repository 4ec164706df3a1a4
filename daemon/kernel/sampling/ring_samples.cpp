#include "daemon/kernel/sampling/ring_samples.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <span>

#include "bpf/arch/unwind_registers.h"
#include "bpf/unwind/user_stack.h"
#include "daemon/base/byte_reader.h"

namespace kheat {
namespace {

// The addresses between one marker of a call chain and the next.
std::span<const std::uint64_t> chain_part(std::span<const std::uint64_t> chain,
                                          std::uint64_t marker) {
  const auto found = std::find(chain.begin(), chain.end(), marker);
  if (found == chain.end()) return {};
  return {found + 1, std::find_if(found + 1, chain.end(),
                                  [](std::uint64_t entry) { return entry >= PERF_CONTEXT_MAX; })};
}

}  // namespace

RingSamples::RingSamples(unsigned cpu) { counts_.raw.tally.cpu = static_cast<std::uint16_t>(cpu); }

void RingSamples::take(const perf_event_header& header, std::string_view body) {
  if (header.type == PERF_RECORD_SAMPLE) {
    take_sample(header.misc & PERF_RECORD_MISC_CPUMODE_MASK, body);
  } else if (header.type == PERF_RECORD_LOST) {
    const std::uint64_t lost = ByteReader(body).read<std::array<std::uint64_t, 2>>()[1];
    counts_.raw.tally.received += lost;
    counts_.raw.tally.lost[static_cast<std::size_t>(Loss::ring_full)] += lost;
  }
}

void RingSamples::take_sample(std::uint16_t mode, std::string_view body) {
  ByteReader fields(body);
  RawRow row{.cpu = counts_.raw.tally.cpu, .samples = 1};
  row.stack.process.pid = row.thread.process.pid = fields.read<std::uint32_t>();
  row.thread.tid = fields.read<std::uint32_t>();
  row.stack.span.first = row.stack.span.last = mono_from_ns(fields.read<std::int64_t>());
  row.period = fields.read<std::uint64_t>();
  const auto depth = fields.read<std::uint64_t>();
  auto& chain =
      addresses_.emplace_back(std::min(depth, fields.rest().size() / sizeof(std::uint64_t)));
  for (std::uint64_t& entry : chain) entry = fields.read<std::uint64_t>();

  row.idle_task = row.thread.tid == 0;
  row.stack.kernel = chain_part(chain, PERF_CONTEXT_KERNEL);
  row.stack.user = chain_part(chain, PERF_CONTEXT_USER);
  row.stack.user_end = USER_STACK_FRAME_POINTERS;
  row.stack.may_be_in_switch = UNWIND_MISREADS_SWITCH != 0;
  if (mode == PERF_RECORD_MISC_KERNEL) {
    row.context = row.stack.user.empty() ? Context::kthread : Context::syscall;
  } else if (mode != PERF_RECORD_MISC_USER) {
    row.context = Context::guest;
  }

  ++counts_.all_samples;
  ++counts_.raw.tally.received;
  counts_.all_period += row.period;
  if (!row.idle_task) counts_.raw.busy_period += row.period;
  if (mode == PERF_RECORD_MISC_KERNEL && row.stack.kernel.empty()) {
    ++counts_.raw.tally.lost[static_cast<std::size_t>(Loss::no_stack)];
  } else {
    rows_.push_back(row);
  }
}

void RingSamples::move_into(RawWindow& window) {
  window.rows.insert(window.rows.end(), rows_.begin(), rows_.end());
  std::move(addresses_.begin(), addresses_.end(), std::back_inserter(window.addresses));
  rows_.clear();
  addresses_.clear();
}

}  // namespace kheat
