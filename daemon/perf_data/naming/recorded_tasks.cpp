#include "daemon/perf_data/naming/recorded_tasks.h"

#include "daemon/base/byte_reader.h"
#include "daemon/model/cgroup_paths.h"
#include "daemon/symbols/user/jit_runtime.h"

namespace kheat::perf {
namespace {

// A task is sampled in the kernel for a while after the record of its exit.
constexpr Nanos kSampledAfterExit = 10 * kSecond;
constexpr std::size_t kMostExitedTasks = 16384;
constexpr std::size_t kMostMappingBytes = 65536 * 2 * sizeof(user::CodeMapping);
constexpr std::size_t kRoomForPerfMap = 64U << 20U;
constexpr std::size_t kMostPerfMapPieces = 4096;
constexpr std::size_t kLongestTaskName = 64;

struct TaskIds {
  std::uint32_t pid, parent_pid, tid, parent_tid;
};

}  // namespace

void RecordedTasks::set_space(RecordedProcess& process, std::shared_ptr<user::AddressSpace> space) {
  // There is no /proc to list, so the records are all that will be known.
  space->set_listing({}, MonoTime(1ns));
  process.code.space = std::move(space);
  process.code.jit.reset();
  process.version = ++last_version_;
}

const RecordedTasks::ProcessPtr& RecordedTasks::process(std::uint32_t pid) {
  ProcessPtr& known = processes_[pid];
  if (!known) {
    known = std::make_shared<RecordedProcess>();
    set_space(*known, std::make_shared<user::AddressSpace>(pid, MonoTime{}, true));
  }
  return known;
}

RecordedTask& RecordedTasks::task(std::uint32_t pid, std::uint32_t tid) {
  RecordedTask& known = tasks_[tid];
  if (!known.process || known.pid != pid) known = {.pid = pid, .process = process(pid)};
  return known;
}

ThreadId RecordedTasks::thread(RecordedTask& task, std::uint32_t tid, std::uint64_t cgroup,
                               CatalogBuilder& catalog) {
  if (task.entry.names_version == names_version_ && task.entry.cgroup == cgroup) {
    return task.entry.id;
  }
  const auto label = [&](const std::string& name) {
    return catalog.label(task.pid == 0 ? "idle" : (name.empty() ? kUnknownName : name));
  };
  // A task that is nearly gone has no ids.
  Thread thread{.pid = task.pid == kNoTask ? 0 : task.pid,
                .tid = tid == kNoTask ? 0 : tid,
                .process_name = label(task.process->name.empty() ? task.name : task.process->name),
                .name = label(task.name.empty() ? task.process->name : task.name)};
  if (const auto path = cgroups_.find(cgroup); path != cgroups_.end()) {
    const ContainerPlace place = place_of_cgroup(path->second);
    thread.cgroup = catalog.label(path->second);
    thread.container = catalog.label(place.container);
    thread.pod = catalog.label(place.pod);
  }
  task.entry = {catalog.thread(thread), names_version_, cgroup};
  return task.entry.id;
}

void RecordedTasks::take(const Record& record) {
  if (record.type == PERF_RECORD_COMM) {
    take_name(record);
  } else if (record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2) {
    take_mapping(record);
  } else if (record.type == PERF_RECORD_FORK) {
    take_fork(record);
  } else if (record.type == PERF_RECORD_EXIT) {
    take_exit(record);
  } else if (record.type == PERF_RECORD_CGROUP) {
    ByteReader in(record.body);
    const auto id = in.read<std::uint64_t>();
    cgroups_[id] = in.text();
  }
}

void RecordedTasks::take_name(const Record& record) {
  ByteReader in(record.body);
  const auto pid = in.read<std::uint32_t>();
  const auto tid = in.read<std::uint32_t>();
  const MonoTime time = mono_from_ns(record.time);
  RecordedTask& named = task(pid, tid);
  named.name = in.text().substr(0, kLongestTaskName);
  named.exited = kForever;  // a thread that execs takes the id of the leader, which has exited
  named.entry = {};
  RecordedProcess& owner = *named.process;
  if (pid == tid) {
    owner.name = named.name;
    if (named.process.use_count() > 2) ++names_version_;
  }
  if ((record.misc & PERF_RECORD_MISC_COMM_EXEC) == 0) return;
  set_space(owner, std::make_shared<user::AddressSpace>(pid, time, true));
  owner.has_memory = true;
  owner.is_crowded = false;
  kernel_.note_exec(named.name, owner.by_kernel, time);
}

void RecordedTasks::take_mapping(const Record& record) {
  if (record.mode() != PERF_RECORD_MISC_USER && record.mode() != PERF_RECORD_MISC_CPUMODE_UNKNOWN) {
    return;
  }
  const Mapping mapping = read_mapping(record);
  if (!mapping.is_code || mapping.pid == kNoTask) return;
  const MonoTime time = mono_from_ns(record.time);
  RecordedProcess& owner = *process(mapping.pid);
  if (owner.code.space->bytes() > kMostMappingBytes) {
    set_space(owner, std::make_shared<user::AddressSpace>(mapping.pid, time, true));
    owner.is_crowded = true;
  }
  // The kernel reports the vDSO's offset as its address on some architectures.
  const std::uint64_t offset = mapping.path == user::kVdsoPath ? 0 : mapping.file_offset;
  owner.code.space->map({.start = mapping.start,
                         .end = mapping.start + mapping.size,
                         .bias = mapping.start - offset,
                         .file = files_.intern(mapping, time),
                         .since = time});
  owner.code.space->forget_before(time);
  owner.version = ++last_version_;
  owner.changed = time;
  owner.has_memory = true;
}

void RecordedTasks::take_fork(const Record& record) {
  const auto ids = ByteReader(record.body).read<TaskIds>();
  const MonoTime time = mono_from_ns(record.time);
  // perf makes up a fork for each task that was there before it, which inherits nothing.
  if (record.time == 0 || (record.misc & PERF_RECORD_MISC_FORK_EXEC) != 0) {
    task(ids.pid, ids.tid);
    return;
  }
  RecordedTask parent = task(ids.parent_pid, ids.parent_tid);
  // From Linux 6.4 a kernel thread has its own name from the start, and no record tells of it.
  if (parent.name == "kthreadd" && !parent.process->has_memory) parent.name = "[new kernel thread]";
  if (ids.pid != ids.parent_pid) {
    const RecordedProcess& from = *parent.process;
    const auto child = std::make_shared<RecordedProcess>(
        RecordedProcess{.name = parent.name,
                        .changed = from.changed,
                        .has_memory = from.has_memory,
                        .by_kernel = !from.has_memory && !from.name.empty(),
                        .is_crowded = from.is_crowded});
    child->code.started = time;
    set_space(*child, user::AddressSpace::fork(from.code.space, ids.pid, time));
    processes_[ids.pid] = child;
  }
  tasks_[ids.tid] = {.pid = ids.pid, .process = process(ids.pid), .name = parent.name};
}

void RecordedTasks::take_exit(const Record& record) {
  const auto ids = ByteReader(record.body).read<TaskIds>();
  const MonoTime time = mono_from_ns(record.time);
  RecordedTask& ended = task(ids.pid, ids.tid);
  ended.exited = time;
  kernel_.note_exit(ended.name, time);
  exits_.emplace_back(time, ids.tid);
  while (exits_.size() > kMostExitedTasks || exits_.front().first + kSampledAfterExit < time) {
    const auto found = tasks_.find(exits_.front().second);
    if (found != tasks_.end() && found->second.exited == exits_.front().first) {
      forget_task(found->first);
    }
    exits_.pop_front();
  }
}

void RecordedTasks::forget_task(std::uint32_t tid) {
  const std::uint32_t pid = tasks_.at(tid).pid;
  tasks_.erase(tid);
  const auto owner = processes_.find(pid);
  if (owner != processes_.end() && owner->second.use_count() == 1) processes_.erase(owner);
}

void RecordedTasks::prepare(RecordedProcess& process, const user::CodeMapping& mapping) {
  const bool is_generated =
      !mapping.file || files_.content_of(*mapping.file).state == user::FileContent::State::not_elf;
  if (is_generated && !process.code.jit) read_perf_map(process);
}

// A map has no times, so an address that it lists under two names gets neither.
void RecordedTasks::read_perf_map(RecordedProcess& process) {
  process.code.jit = std::make_unique<user::Process::Jit>();
  user::Process::Jit& jit = *process.code.jit;
  jit.unnamed_by = user::jit_bound_of(*process.code.space);
  const Provenance& provenance = sources_.provenance;
  if (!provenance.fits_this_boot()) return;
  user::ReadLeftPerfMap request{.pid = process.code.space->pid(),
                                .started = provenance.at_earliest(process.code.space->since()),
                                .recorded_until = provenance.finished()};
  for (std::size_t pieces = 0; pieces < kMostPerfMapPieces; ++pieces) {
    auto answer = sources_.ask(request);
    auto* piece = std::get_if<user::PerfMapRead>(&answer.reply);
    if (piece == nullptr || piece->restarted) break;
    const bool is_last = !piece->more;
    request.cursor = piece->cursor;
    piece->written = kForever;
    jit.symbols.add(std::move(*piece),
                    kRoomForPerfMap - std::min(jit.symbols.bytes(), kRoomForPerfMap));
    if (is_last) return;
  }
  jit.symbols = {};
}

}  // namespace kheat::perf
