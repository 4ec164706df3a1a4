#include "daemon/symbols/user/processes.h"

#include <algorithm>

#include "daemon/symbols/user/jit_runtime.h"

namespace kheat::user {
namespace {

constexpr std::size_t kMostImages = 65536;
// For mappings and their files. The kernel does not report munmap, so any user can pile them up.
constexpr std::size_t kMostMappingBytes = 64U << 20U;
constexpr std::size_t kMostUnresolved = 1024;
constexpr std::size_t kMostJitBytes = 16U << 20U;
// A process's other mappings may be known only once it has been listed.
constexpr Backoff::Pace kGuessPace{10 * kMillisecond, kMinute, 4};
constexpr Backoff::Pace kRereadPace{2 * kSecond, 5 * kMinute};
// A process that is forgotten is listed again if it is ever sampled.
constexpr Nanos kIdleProcessTime = 10 * kMinute;
constexpr Nanos kExitedProcessTime = 2 * kSecond;
constexpr Nanos kProcessSweepPeriod = 30 * kSecond;
// This long after a process is forgotten, it has been listed again or has ended.
constexpr Nanos kRelistingTime = 2 * kSecond;
// A 32-bit process has a vDSO of another build.
constexpr std::uint64_t kLowest64BitVdso = std::uint64_t{1} << 32U;

CodeMapping mapping_of(MappedFiles& files, std::uint64_t start, std::uint64_t end,
                       std::uint64_t file_offset, const FileIdView& file, MonoTime time) {
  const bool is_vdso = file.path == kVdsoPath;
  return {.start = start,
          .end = end,
          .bias = is_vdso ? start : start - file_offset,
          .file = is_vdso && start < kLowest64BitVdso ? nullptr : files.intern(file),
          .since = time};
}

}  // namespace

void Processes::note_change(std::uint32_t pid) {
  if (changed_pids_.empty() || changed_pids_.back() != pid) changed_pids_.push_back(pid);
}

const ProcessPtr& Processes::begin_image(Images& images, std::shared_ptr<AddressSpace> space) {
  if (!images.empty()) {
    images.back()->space->end(space->since());
    note_change(space->pid());
  }
  auto process = std::make_shared<Process>();
  process->task = space->pid();
  process->space = std::move(space);
  process->last_used = now_;
  images.push_back(std::move(process));
  ++images_;
  return images.back();
}

const ProcessPtr& Processes::current(Images& images, std::uint32_t pid) {
  if (!images.empty() && images.back()->space->until() == kForever) return images.back();
  return begin_image(images, std::make_shared<AddressSpace>(pid, complete_since_, false));
}

// Past a bound, everything is forgotten. Processes are then listed as they are sampled.
void Processes::make_room(MonoTime time) {
  if (images_ < kMostImages) {
    if (mapping_bytes_ + files_.bytes() < kMostMappingBytes) return;
    files_.forget_unmapped(kForever);
    mapping_bytes_ = 0;
    for (const auto& entry : by_pid_) {
      for (const ProcessPtr& process : entry.second) mapping_bytes_ += process->space->bytes();
    }
    // Going on only with a quarter to spare keeps these recounts rare.
    if (mapping_bytes_ + files_.bytes() < kMostMappingBytes / 4 * 3) return;
  }
  lose(time, time, Bound::process_count);
  by_pid_.clear();
  changed_pids_.clear();
  images_ = mapping_bytes_ = jit_bytes_ = 0;
  files_.forget_unmapped(kForever);
}

void Processes::apply(const ProcessEvent& event) {
  now_ = std::max(now_, event.time);
  make_room(event.time);
  // Other events of that stretch are missing, so these cannot be built on.
  if (event.time < complete_since_) return;
  if (const auto* mapped = std::get_if<Mapped>(&event.what)) {
    on_mapped(event, *mapped);
  } else if (const auto* forked = std::get_if<Forked>(&event.what)) {
    if (forked->parent_pid != event.pid) on_forked(event, forked->parent_pid);
  } else if (std::holds_alternative<Execed>(event.what)) {
    on_execed(event);
  } else if (event.pid == event.tid) {
    Process& process = current(event.pid);
    process.leader_exited = true;
    process.last_used = now_;
    note_change(event.pid);
  }
}

void Processes::on_forked(const ProcessEvent& event, std::uint32_t parent_pid) {
  Process& parent = current(parent_pid);
  parent.last_used = now_;
  Process& child =
      *begin_image(by_pid_[event.pid], AddressSpace::fork(parent.space, event.pid, event.time));
  child.parent_pid = parent_pid;
  child.started = event.time;
}

void Processes::on_execed(const ProcessEvent& event) {
  Images& images = by_pid_[event.pid];
  const std::uint32_t parent_pid = current(images, event.pid)->parent_pid;
  Process& next = *begin_image(images, std::make_shared<AddressSpace>(event.pid, event.time, true));
  next.parent_pid = parent_pid;
  next.started = event.time;
}

void Processes::on_mapped(const ProcessEvent& event, const Mapped& mapped) {
  Images& images = by_pid_[event.pid];
  AddressSpace& space = *current(images, event.pid)->space;
  note_change(event.pid);
  const FileIdView file{mapped.device_major, mapped.device_minor, mapped.inode,
                        mapped.inode_generation, mapped.path};
  const std::size_t before = space.bytes();
  const bool follows = space.map(mapping_of(files_, mapped.start, mapped.start + mapped.size,
                                            mapped.file_offset, file, event.time));
  mapping_bytes_ += std::max(space.bytes(), before) - before;
  if (follows) return;
  ++resets_;
  images.back()->crowded_until = event.time + kRelistingTime;
  begin_image(images, std::make_shared<AddressSpace>(event.pid, event.time, false))->crowded_until =
      event.time + kRelistingTime;
}

void Processes::start_over(const AddressSpace& space) {
  if (space.until() != kForever) return;
  ++resets_;
  begin_image(by_pid_[space.pid()], std::make_shared<AddressSpace>(space.pid(), now_, false));
}

void Processes::lose(MonoTime from, MonoTime to, Bound why) {
  ++resets_;
  last_loss_ = why;
  changed_pids_.clear();
  for (const auto& entry : by_pid_) {
    for (const ProcessPtr& process : entry.second) process->space->end(from);
    changed_pids_.push_back(entry.first);
  }
  complete_since_ = std::max(complete_since_, to);
}

const ProcessPtr& Processes::find(std::uint32_t pid, MonoTime started, MonoTime first,
                                  MonoTime last) {
  static const ProcessPtr none;
  const auto holds = [&](const ProcessPtr& process) {
    return process->space->since() <= first && last < process->space->until();
  };
  Images& images = by_pid_[pid];
  const ProcessPtr* found = &current(images, pid);
  if (!holds(*found)) {
    const auto earlier = std::find_if(images.begin(), images.end(), holds);
    if (earlier == images.end()) return none;
    found = &*earlier;
  }
  // An image older than the process is that of the pid's last holder: the fork went unreported.
  if ((*found)->started != MonoTime{} && (*found)->started < started) {
    if ((*found)->space->until() != kForever) return none;
    found = &begin_image(images, std::make_shared<AddressSpace>(pid, started, false));
  }
  Process& process = **found;
  if (process.started == MonoTime{}) process.started = started;
  process.last_used = std::max(process.last_used, last);
  return *found;
}

std::optional<Bound> Processes::why_unknown(std::uint32_t pid, MonoTime time) const {
  const auto images = by_pid_.find(pid);
  const auto is_crowded = [&](const ProcessPtr& process) { return time < process->crowded_until; };
  if (images != by_pid_.end() && std::ranges::any_of(images->second, is_crowded)) {
    return Bound::process_mappings;
  }
  if (complete_since_ != MonoTime{} && time < complete_since_ + kRelistingTime) return last_loss_;
  return std::nullopt;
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
    process->listing_pause.fail(now, kRequestPace);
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
  const auto done = [this, process, space](const Reply& reply, const Descriptors& /*none*/) {
    on_listed(process, *space, reply);
  };
  if (!reader_.ask(ReadMaps{space->pid()}, {}, done)) return;
  ++process->listings_pending;
  ++listings_;
}

void Processes::on_listed(const ProcessPtr& process, AddressSpace& space, const Reply& reply) {
  if (has_hung(reply)) process->listing_pause.fail(now_, kRequestPace, kPauseAfterHang);
  if (const auto* read = std::get_if<MapsRead>(&reply)) {
    std::vector<CodeMapping> mappings;
    mappings.reserve(read->mappings.size());
    for (const ListedMapping& listed : read->mappings) {
      mappings.push_back(mapping_of(files_, listed.start, listed.end, listed.file_offset,
                                    FileIdView::of(listed.file), read->time));
    }
    space.set_listing(std::move(mappings), read->time);
    mapping_bytes_ += space.bytes();
    if (read->is_partial) process->crowded_until = kForever;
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
  if (jit.unnamed_by == Bound::jit_other && jit.symbols.empty() && jit.guess.allows(now)) {
    jit.guess.fail(now, kGuessPace);
    jit.unnamed_by = jit_bound_of(*process->space);
  }
  jit.last_used = now;
  if (jit.reading || !jit.retry.allows(now) || process->space->until() != kForever) return;
  // What was dropped for want of room is still in the file.
  if (!jit.behind && jit.symbols.has_new_misses() && jit.reread.allows(now)) {
    jit.reread.fail(now, kRereadPace);
    jit.symbols.restart(MonoTime{});
    jit.cursor.offset = 0;
  }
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
    jit.behind = true;
    jit.retry.fail(now_, kRequestPace, has_hung(reply) ? kPauseAfterHang : 0ns);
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

// False if the image is still needed.
bool Processes::expire(Process& process, MonoTime time) {
  AddressSpace& space = *process.space;
  space.forget_before(time);
  const Nanos keep = process.leader_exited ? kExitedProcessTime : kIdleProcessTime;
  if (space.until() > time && time - process.last_used < keep) return false;
  space.end(time);  // so that descendants never list the pid's next holder in its place
  if (process.jit) jit_bytes_ -= std::min(jit_bytes_, process.jit->symbols.bytes());
  --images_;
  return true;
}

void Processes::trim(MonoTime time) {
  now_ = std::max(now_, time);
  make_room(now_);
  std::vector<std::uint32_t> pids = std::exchange(changed_pids_, {});
  if (time - swept_ >= kProcessSweepPeriod) {
    swept_ = time;
    for (const auto& entry : by_pid_) pids.push_back(entry.first);
  }
  std::sort(pids.begin(), pids.end());
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  for (const std::uint32_t pid : pids) {
    Images& images = by_pid_[pid];
    const auto is_expired = [&](const ProcessPtr& process) { return expire(*process, time); };
    images.erase(std::remove_if(images.begin(), images.end(), is_expired), images.end());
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
