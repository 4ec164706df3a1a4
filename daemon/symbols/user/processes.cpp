#include "daemon/symbols/user/processes.h"

#include <algorithm>

namespace kheat::user {
namespace {

constexpr std::size_t kMostImages = 65536;
constexpr std::size_t kMostUnresolved = 1024;
constexpr std::size_t kMostJitBytes = 16U << 20U;
// A process that is forgotten is listed again if it is ever sampled.
constexpr Nanos kIdleProcessTime = 10 * kMinute;
constexpr Nanos kExitedProcessTime = 2 * kSecond;
constexpr Nanos kProcessSweepPeriod = 30 * kSecond;
// A 32-bit process has a vDSO of another build.
constexpr std::uint64_t kLowest64BitVdso = std::uint64_t{1} << 32U;

CodeMapping mapping_of(MappedFiles& files, ListedMapping listed, MonoTime time) {
  if (listed.file.path == kVdsoPath) {
    listed.file_offset = 0;
    if (listed.start < kLowest64BitVdso) listed.file.path = "//anon";
  }
  return {.start = listed.start,
          .end = listed.end,
          .bias = listed.start - listed.file_offset,
          .file = files.intern(std::move(listed.file)),
          .since = time};
}

bool has_hung(const Reply& reply) {
  const auto* failed = std::get_if<Failed>(&reply);
  return failed != nullptr && failed->hung;
}

}  // namespace

ProcessPtr Processes::begin_image(std::shared_ptr<AddressSpace> space) {
  const std::uint32_t pid = space->pid();
  Images& images = by_pid_[pid];
  if (!images.empty()) {
    images.back()->space->end(space->since());
    changed_pids_.push_back(pid);
  }
  ++images_;
  return images.emplace_back(std::make_shared<Process>(
      Process{.space = std::move(space), .task = pid, .last_used = now_}));
}

ProcessPtr Processes::current(std::uint32_t pid) {
  const Images& images = by_pid_[pid];
  if (!images.empty() && images.back()->space->until() == kForever) return images.back();
  return begin_image(std::make_shared<AddressSpace>(pid, complete_since_, false));
}

void Processes::apply(const ProcessEvent& event) {
  now_ = std::max(now_, event.time);
  if (images_ >= kMostImages) {
    lose(event.time, event.time);
    by_pid_.clear();
    images_ = jit_bytes_ = 0;
  }
  // Other events of that stretch are missing, so these cannot be built on.
  if (event.time < complete_since_) return;
  if (const auto* mapped = std::get_if<Mapped>(&event.what)) {
    on_mapped(event, *mapped);
  } else if (const auto* forked = std::get_if<Forked>(&event.what)) {
    if (forked->parent_pid == event.pid) return;
    const ProcessPtr parent = current(forked->parent_pid);
    parent->last_used = now_;
    const ProcessPtr child = begin_image(AddressSpace::fork(parent->space, event.pid, event.time));
    child->parent_pid = forked->parent_pid;
    child->started = event.time;
  } else if (std::holds_alternative<Execed>(event.what)) {
    const std::uint32_t parent_pid = current(event.pid)->parent_pid;
    const ProcessPtr next =
        begin_image(std::make_shared<AddressSpace>(event.pid, event.time, true));
    next->parent_pid = parent_pid;
    next->started = event.time;
  } else if (event.pid == event.tid) {
    const ProcessPtr process = current(event.pid);
    process->leader_exited = true;
    process->last_used = now_;
    changed_pids_.push_back(event.pid);
  }
}

void Processes::on_mapped(const ProcessEvent& event, const Mapped& mapped) {
  const ProcessPtr process = current(event.pid);
  const ListedMapping listed{mapped.start,
                             mapped.start + mapped.size,
                             mapped.file_offset,
                             {mapped.device_major, mapped.device_minor, mapped.inode,
                              mapped.inode_generation, mapped.path}};
  if (changed_pids_.empty() || changed_pids_.back() != event.pid)
    changed_pids_.push_back(event.pid);
  if (process->space->map(mapping_of(files_, listed, event.time))) return;
  ++resets_;
  begin_image(std::make_shared<AddressSpace>(event.pid, event.time, false));
}

void Processes::lose(MonoTime from, MonoTime to) {
  ++resets_;
  changed_pids_.clear();
  for (const auto& entry : by_pid_) {
    for (const ProcessPtr& process : entry.second) process->space->end(from);
    changed_pids_.push_back(entry.first);
  }
  complete_since_ = std::max(complete_since_, to);
}

ProcessPtr Processes::find(std::uint32_t pid, MonoTime started, MonoTime first, MonoTime last) {
  const auto holds = [&](const ProcessPtr& process) {
    return process->space->since() <= first && last < process->space->until();
  };
  ProcessPtr process = current(pid);
  if (!holds(process)) {
    const Images& images = by_pid_[pid];
    const auto earlier = std::find_if(images.begin(), images.end(), holds);
    if (earlier == images.end()) return nullptr;
    process = *earlier;
  }
  // An image older than the process is that of the pid's last holder: the fork went unreported.
  if (process->started != 0 && process->started < started) {
    if (process->space->until() != kForever) return nullptr;
    process = begin_image(std::make_shared<AddressSpace>(pid, started, false));
  }
  if (process->started == 0) process->started = started;
  process->last_used = std::max(process->last_used, last);
  return process;
}

void Processes::want(const ProcessPtr& process, const CodeMapping& mapping, MonoTime now) {
  if (mapping.file) {
    files_.want(mapping.file,
                {process->task, process->parent_pid, mapping.start, mapping.end, mapping.since},
                now);
    const FileContent* content = mapping.file->content_at(mapping.since);
    if (content == nullptr || content->state != FileContent::State::not_elf) return;
  }
  want_jit(process, now);
}

const CodeMapping* Processes::want(const ProcessPtr& process, std::uint64_t address, MonoTime time,
                                   MonoTime now) {
  now_ = std::max(now_, now);
  if (const CodeMapping* mapping = process->space->at(address, time)) {
    want(process, *mapping, now);
    return mapping;
  }
  if (process->listings_pending == 0 && process->listing_pause.allows(now)) {
    process->listing_pause.fail(now);
    const std::shared_ptr<AddressSpace>& origin = process->space->origin();
    request_listing(process, process->space);
    if (origin && !origin->listed()) request_listing(process, origin);
  }
  auto& unresolved = process->unresolved;
  // One address in a page is enough to find its mapping.
  const auto is_near = [&](const auto& other) { return (other.first ^ address) < 4096; };
  if (process->listings_pending > 0 && unresolved.size() < kMostUnresolved &&
      std::none_of(unresolved.begin(), unresolved.end(), is_near)) {
    unresolved.emplace_back(address, time);
  }
  return nullptr;
}

void Processes::request_listing(const ProcessPtr& process,
                                const std::shared_ptr<AddressSpace>& space) {
  if (space->until() != kForever) return;
  const auto done = [this, process, space](Reply reply, const Descriptors& /*none*/) {
    on_listed(process, *space, std::move(reply));
  };
  if (!reader_.ask(ReadMaps{space->pid()}, {}, done)) return;
  ++process->listings_pending;
  ++listings_;
}

void Processes::on_listed(const ProcessPtr& process, AddressSpace& space, Reply reply) {
  if (has_hung(reply)) process->listing_pause.fail(now_, kPauseAfterHang);
  if (auto* read = std::get_if<MapsRead>(&reply)) {
    std::vector<CodeMapping> mappings;
    mappings.reserve(read->mappings.size());
    for (ListedMapping& listed : read->mappings) {
      mappings.push_back(mapping_of(files_, std::move(listed), read->time));
    }
    space.set_listing(std::move(mappings), read->time);
    if (&space == process->space.get()) process->task = read->task;
  }
  if (--process->listings_pending > 0) return;
  for (const auto& wanted : std::exchange(process->unresolved, {})) {
    const CodeMapping* mapping = process->space->at(wanted.first, wanted.second);
    if (mapping != nullptr) want(process, *mapping, now_);
  }
}

void Processes::want_jit(const ProcessPtr& process, MonoTime now) {
  if (!process->jit) process->jit = std::make_unique<Process::Jit>();
  Process::Jit& jit = *process->jit;
  jit.last_used = now;
  if (jit.reading || !jit.retry.allows(now) || process->space->until() != kForever) return;
  jit.reading = reader_.ask(ReadPerfMap{process->space->pid(), process->started, jit.cursor}, {},
                            [this, process](Reply reply, const Descriptors& /*none*/) {
                              on_perf_map(process, std::move(reply));
                            });
}

void Processes::on_perf_map(const ProcessPtr& process, Reply reply) {
  Process::Jit& jit = *process->jit;
  jit.reading = false;
  auto* piece = std::get_if<PerfMapRead>(&reply);
  if (piece == nullptr) {
    jit.retry.fail(now_, has_hung(reply) ? kPauseAfterHang : kSecond);
    return;
  }
  jit.retry = {};
  jit.cursor = piece->cursor;
  jit.behind = piece->more;
  // No process may take more than half of what the others leave.
  const std::size_t before = jit.symbols.bytes();
  const std::size_t share = (kMostJitBytes - std::min(kMostJitBytes, jit_bytes_) + before) / 2;
  jit_left_out_ += jit.symbols.add(std::move(*piece), share - std::min(share, before));
  jit_bytes_ = std::max(jit_bytes_, before) - before + jit.symbols.bytes();
  // A file that keeps the reader busy beyond one window waits for the next sample.
  if (jit.behind && now_ - jit.last_used < kSecond) want_jit(process, jit.last_used);
}

void Processes::trim(MonoTime time) {
  now_ = std::max(now_, time);
  std::vector<std::uint32_t> pids = std::exchange(changed_pids_, {});
  if (time - swept_ >= kProcessSweepPeriod) {
    swept_ = time;
    for (const auto& entry : by_pid_) pids.push_back(entry.first);
  }
  std::sort(pids.begin(), pids.end());
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  for (const std::uint32_t pid : pids) {
    Images& images = by_pid_[pid];
    images_ -= std::erase_if(images, [&](const ProcessPtr& process) {
      AddressSpace& space = *process->space;
      space.forget_before(time);
      const Nanos keep = process->leader_exited ? kExitedProcessTime : kIdleProcessTime;
      if (space.until() > time && time - process->last_used < keep) return false;
      space.end(time);  // for descendants, who must not take the pid's next holder for it
      if (process->jit) jit_bytes_ -= std::min(jit_bytes_, process->jit->symbols.bytes());
      return true;
    });
    if (images.empty()) {
      by_pid_.erase(pid);
    } else if (images.size() > 1 || images[0]->leader_exited) {
      changed_pids_.push_back(pid);
    }
  }
}

void Processes::report(Health& health) const {
  health.counters["user_processes.known"] = images_;
  health.counters["user_processes.listings"] = listings_;
  health.counters["user_processes.resets"] = resets_;
  health.counters["user_processes.perf_map_bytes"] = jit_bytes_;
  health.counters["user_processes.perf_map_entries_refused"] = jit_left_out_;
}

}  // namespace kheat::user
