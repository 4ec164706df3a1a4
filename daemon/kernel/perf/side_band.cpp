#include "daemon/kernel/perf/side_band.h"

#include <fmt/format.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <ctime>
#include <utility>

#include "daemon/base/byte_reader.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/privileges.h"
#include "daemon/kernel/sampling/table_sizes.h"

namespace kheat {
namespace {

// A mapping with the longest path.
constexpr std::size_t kLargestSideBandRecord = PATH_MAX + 128;

MonoTime time_of(const SideBandRecord& record) {
  return std::visit([](const auto& event) { return event.time; }, record);
}

// The time and index of each. Records are too large to be moved about by a sort.
std::vector<std::pair<MonoTime, std::size_t>> in_time_order(
    const std::vector<SideBandRecord>& records) {
  std::vector<std::pair<MonoTime, std::size_t>> order;
  order.reserve(records.size());
  for (const SideBandRecord& record : records) order.emplace_back(time_of(record), order.size());
  std::sort(order.begin(), order.end());
  return order;
}

perf_event_attr waking_after(std::size_t bytes) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.sample_type = kSideBandSampleType;
  attributes.sample_id_all = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.watermark = 1;
  attributes.wakeup_watermark = static_cast<std::uint32_t>(bytes);
  return attributes;
}

perf_event_attr process_reports(std::size_t ring_bytes) {
  perf_event_attr attributes = waking_after(ring_bytes / 8);
  attributes.mmap = attributes.mmap2 = 1;
  attributes.comm = attributes.comm_exec = attributes.task = 1;
  return attributes;
}

perf_event_attr code_reports() {
  perf_event_attr attributes = waking_after(1);
  attributes.ksymbol = attributes.bpf_event = 1;
  return attributes;
}

}  // namespace

SideBand::SideBand(PerfCalls& calls) : calls_(calls), poller_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!poller_) throw Error("cannot create an epoll descriptor", errno_text(errno));
  const std::vector<unsigned> online = online_cpus("");
  const SideBandSizes sizes = side_band_sizes(static_cast<unsigned>(online.size()));
  processes_ = {process_reports(sizes.processes), sizes.processes};
  code_ = {code_reports(), sizes.code};
  for (const unsigned cpu : online) listen(cpu);
  since_ = drained_ = calls_.now();
}

void SideBand::listen(unsigned cpu) {
  for (Topic* topic : {&processes_, &code_}) {
    const int fd = calls_.open(topic->attributes, cpu);
    if (fd == -ENODEV) return;
    if (fd < 0) throw perf_failure("", cpu, -fd);
    topic->rings.try_emplace(cpu, UniqueFd(fd), topic->ring_bytes);
    epoll_event interest{.events = EPOLLIN};
    ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, fd, &interest);
  }
}

void SideBand::cpu_came(unsigned cpu, MonoTime since) {
  for (Topic* topic : {&processes_, &code_}) {
    if (auto old = topic->rings.extract(cpu)) read_ring(*topic, old.mapped());
  }
  note_loss(since);
  try {
    listen(cpu);
  } catch (const Error&) {
    deaf_.push_back(cpu);  // tried again at each drain, which reports a loss meanwhile
  }
}

void SideBand::note_loss(MonoTime since) {
  processes_.note_loss(since);
  code_.note_loss(since);
}

bool SideBand::read_ring(Topic& topic, PerfRing& ring) {
  MonoTime newest = drained_;
  const std::size_t held = ring.drain([&](const perf_event_header& header, std::string_view body) {
    if (header.type == PERF_RECORD_LOST) {
      records_lost_ += ByteReader(body).read<std::array<std::uint64_t, 2>>()[1];
    } else if (auto record = parse_side_band(header, body)) {
      newest = time_of(*record);
      held_.push_back(std::move(*record));
      ++records_;
    }
  });
  // The kernel reports a loss only with the next record that fits, which can be too late.
  if (held + kLargestSideBandRecord > ring.capacity()) {
    ++overflows_;
    topic.overflowed = true;
    topic.note_loss(std::min(newest, drained_));
  }
  return held > ring.capacity() / 4;
}

bool SideBand::read_rings() {
  const MonoTime now = calls_.now();
  bool crowded = false;
  for (Topic* topic : {&processes_, &code_}) {
    topic->overflowed = false;
    for (auto& entry : topic->rings) crowded |= read_ring(*topic, entry.second);
  }
  drained_ = now;
  return crowded;
}

// A loss that may have outlasted this batch is reported with the next one too.
std::optional<MonoTime> SideBand::take_loss(Topic& topic) const {
  return std::exchange(topic.lost_since, topic.overflowed ? std::optional(drained_) : std::nullopt);
}

SideBandBatch SideBand::drain() {
  for (const unsigned cpu : std::exchange(deaf_, {})) cpu_came(cpu, drained_);

  // Polling a perf ring clears its readiness until its next wake-up, which this call is for.
  std::array<epoll_event, 64> ready{};
  ::epoll_wait(poller_.get(), ready.data(), ready.size(), 0);

  SideBandBatch batch{.crowded = read_rings()};
  // A full ring drops records until it is read. That is after `drained_`, and long after if this
  // thread was held up. Reading the rings again moves `drained_` past the end of the loss.
  if (processes_.overflowed || code_.overflowed) read_rings();

  std::vector<SideBandRecord> records = std::exchange(held_, {});
  held_.reserve(records.size());
  batch.processes.reserve(records.size());
  for (const auto& [time, index] : in_time_order(records)) {
    SideBandRecord& record = records[index];
    if (time > drained_) {
      held_.push_back(std::move(record));
    } else if (auto* process = std::get_if<ProcessEvent>(&record)) {
      batch.processes.push_back(std::move(*process));
    } else if (const auto* rename = std::get_if<Renamed>(&record)) {
      batch.renames.push_back(*rename);
    } else {
      batch.code.push_back(std::get<GeneratedCodeEvent>(std::move(record)));
    }
  }
  batch.processes_lost_since = take_loss(processes_);
  batch.code_lost_since = take_loss(code_);
  return batch;
}

void SideBand::report(Health& health) const {
  if (!deaf_.empty()) {
    health.problems.push_back(
        fmt::format("The kernel's records of new code cannot be read on CPU {}, so samples lack "
                    "names. Check kheatd's limits on locked memory and descriptors.",
                    deaf_.front()));
  }
  health.counters["side_band.records"] = records_;
  health.counters["side_band.records_lost"] = records_lost_;
  health.counters["side_band.overflows"] = overflows_;
  health.counters["side_band.ring_bytes"] =
      processes_.rings.size() * processes_.ring_bytes + code_.rings.size() * code_.ring_bytes;
}

}  // namespace kheat
