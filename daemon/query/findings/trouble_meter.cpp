#include "daemon/query/findings/trouble_meter.h"

#include <algorithm>
#include <array>

#include "daemon/model/charging.h"
#include "daemon/model/work.h"

namespace kheat {
namespace {

// Each needs so much of one CPU, and also its rule's share of the time of those who do the work.
constexpr double kHotModuleCores = 0.25;
constexpr double kKernelTimeCores = 0.4;
constexpr double kWithheldCores = 0.1;
constexpr double kLockWaitCores = 0.25;
// Some small program of any large build does little but kernel work.
constexpr double kKernelTimeOfHost = 0.1;
// A kernel thread that is this busy is falling behind, whatever its work is.
constexpr double kSaturatedThreadCores = 0.75;

// They move data, or wait until some can be moved.
constexpr auto kDataCalls = std::to_array<std::string_view>(
    {"read",      "write",        "readv",          "writev",      "pread64",
     "pwrite64",  "preadv",       "pwritev",        "preadv2",     "pwritev2",
     "sendto",    "recvfrom",     "sendmsg",        "recvmsg",     "sendmmsg",
     "recvmmsg",  "sendfile",     "sendfile64",     "splice",      "copy_file_range",
     "fsync",     "fdatasync",    "sync",           "syncfs",      "sync_file_range",
     "io_submit", "io_getevents", "io_uring_enter", "poll",        "ppoll",
     "select",    "pselect6",     "epoll_wait",     "epoll_pwait", "epoll_pwait2"});

bool carries_data(Subsystem subsystem) {
  return subsystem == Subsystem::filesystem || subsystem == Subsystem::block ||
         subsystem == Subsystem::network || subsystem == Subsystem::memory;
}

// Every system call passes through these.
bool is_on_the_way(Subsystem subsystem) {
  return subsystem == Subsystem::entry || subsystem == Subsystem::scheduler ||
         subsystem == Subsystem::security;
}

bool lies_in(std::string_view path, std::string_view cgroup) {
  return path.starts_with(cgroup) && (path.size() == cgroup.size() || path[cgroup.size()] == '/');
}

}  // namespace

const FindingRule kHotModule{
    .id = "hot-module",
    .title = "A busy module",
    .least_share = 0.25,
    .summary =
        "{subject} takes much CPU time, in its own code or in the work that it asks of the "
        "core kernel.",
    .advice =
        "See through which functions it is entered, and for whom. If it is new, or was just "
        "upgraded, compare it with the time before, using kheat diff.",
    .deeper = "modules {module}"};

const FindingRule kKernelTime{
    .id = "kernel-time",
    .title = "Heavy kernel work",
    .least_share = 0.5,
    .summary =
        "Most of the time of {subject} is spent in the kernel, in work that matches no "
        "known trouble.",
    .advice =
        "If that is not what it is meant to do, see which of its code asks for the work, and "
        "have it ask less often or for more at a time.",
    .deeper = "tree --kernel {doer}"};

const FindingRule kMemoryPressure{
    .id = "memory-pressure",
    .title = "Waiting for memory",
    .least_share = 0.4,
    .summary = "Tasks wait for memory to be freed, or for evicted pages to be read back.",
    .advice = "Find the cgroup whose memory.pressure is high, and raise its limit or add memory.",
    .deeper = "latency --by process"};

const FindingRule kTracedContention{
    .id = "lock-contention",
    .title = "Kernel lock contention",
    .least_share = 0.5,
    .harmful = true,
    .summary = "Threads spin or sleep on a kernel lock, for much of the time that they could run.",
    .advice =
        "See who holds the lock, and why for so long. Or have fewer threads use the same thing at "
        "once.",
    .deeper = "locks"};

LabelId TroubleMeter::doer_of(const Row& row) const {
  const Catalog& catalog = *window_.catalog;
  return is_interrupt(row.context) && is_bystander(catalog, row)
             ? kNone
             : catalog.threads[row.thread].process_name;
}

ImageId TroubleMeter::module_of(const Row& row) const {
  const Catalog& catalog = *window_.catalog;
  return is_loadable(catalog.images[row.charged].kind) ? row.charged
                                                       : catalog.works[row.work].builtin;
}

bool TroubleMeter::is_ordinary(const Row& row) const {
  const Catalog& catalog = *window_.catalog;
  const Work& work = catalog.works[row.work];
  const ImageKind charged = catalog.images[row.charged].kind;
  if (charged == ImageKind::bpf || charged == ImageKind::trampoline) return false;
  // Where the core kernel's part is not known, the way in must decide.
  const bool is_open = charged != ImageKind::module &&
                       (work.subsystem == Subsystem::unknown || work.subsystem == Subsystem::other);
  if (row.context == Context::syscall) {
    // Other calls move data too: ext4 writes a file that was overwritten out in its close().
    return (carries_data(work.subsystem) || is_on_the_way(work.subsystem) || is_open) &&
           (calls_for_data_[row.work] || (work.signs & kMovesFileData) != 0);
  }
  const LabelId doer = doer_of(row);
  const auto covered = static_cast<double>(window_.covered.count());
  return (carries_data(work.subsystem) || is_open) &&
         (doer == kNone || busy_.at(doer) < kSaturatedThreadCores * covered);
}

void TroubleMeter::find_heavy_work() {
  const Catalog& catalog = *window_.catalog;
  const auto covered = static_cast<double>(window_.covered.count());
  std::vector<std::pair<Part, double>> times;
  PairIndex places;  // in `times`, from 1
  for (const Row& row : window_.rows) {
    if (!in_kernel(row.context) || findings_.finding_of(row) != nullptr || is_ordinary(row)) {
      continue;
    }
    const Part part{doer_of(row), module_of(row)};
    std::uint32_t& place = places(part.first, part.second);
    if (place == 0) {
      times.emplace_back(part, 0);
      place = static_cast<std::uint32_t>(times.size());
    }
    times[place - 1].second += static_cast<double>(row.weight.value);
  }
  const auto note_heavy = [&](Part part, Trouble trouble) {
    heavy_.push_back(std::move(trouble));
    heavy_numbers_(part.first, part.second) = static_cast<std::uint32_t>(heavy_.size());
  };
  std::map<LabelId, double> rest;
  for (const auto& [part, time] : times) {
    const auto& [doer, module] = part;
    if (catalog.labels[doer] == kOtherName) continue;
    if (module != kNone &&
        window_.less_extra_noise(time) >=
            std::max(kHotModuleCores * covered, kHotModule.least_share * busy_.at(doer))) {
      note_heavy(part, {&kHotModule, catalog.images[module].name, catalog.images[module].kind});
    } else {
      rest[doer] += time;
    }
  }
  for (const auto& [doer, time] : rest) {
    const double whole = doer != kNone ? busy_.at(doer) : all_busy_;
    if (window_.less_extra_noise(time) <
        std::max({kKernelTimeCores * covered, kKernelTime.least_share * whole,
                  kKernelTimeOfHost * all_busy_})) {
      continue;
    }
    note_heavy({doer, kNone},
               {&kKernelTime, doer != kNone ? catalog.labels[doer] : std::string(kInterruptWork)});
  }
}

void TroubleMeter::read(const WindowRows& window) {
  if (window.catalog && window.catalog != window_.catalog) {
    calls_for_data_.clear();
    for (const Work& work : window.catalog->works) {
      calls_for_data_.push_back(
          std::ranges::count(kDataCalls, window.catalog->labels[work.entry]) != 0);
    }
  }
  window_ = window;
  findings_.read(window);
  busy_.assign(window.catalog ? window.catalog->labels.size() : 0, 0);
  heavy_.clear();
  heavy_numbers_.clear();
  all_busy_ = 0;
  for (const Row& row : window.rows) {
    busy_[doer_of(row)] += static_cast<double>(row.weight.value);
    all_busy_ += static_cast<double>(row.weight.value);
  }
  if (!window.rows.empty()) find_heavy_work();
  lock_waits_.clear();
  for (const MeasureTable& table : window.beside) {
    if (table.measure != kLockWaits) continue;
    for (const auto& [key, amounts] : table.rows) {
      lock_waits_[window.catalog->threads[key.thread].process_name] += amounts.total;
    }
  }
}

const Trouble* TroubleMeter::heavy_work_of(const Row& row) const {
  if (heavy_.empty() || !in_kernel(row.context)) return nullptr;
  const LabelId doer = doer_of(row);
  std::uint32_t number = heavy_numbers_.find(doer, module_of(row));
  if (number == 0) number = heavy_numbers_.find(doer, kNone);
  const bool counts = number != 0 && findings_.finding_of(row) == nullptr && !is_ordinary(row);
  return counts ? &heavy_[number - 1] : nullptr;
}

std::int64_t TroubleMeter::withheld(const Trouble& trouble) const {
  if (trouble.rule == &kSteal) {
    Nanos stolen{};
    for (const CpuTally& cpu : window_.cpus) stolen += cpu.steal;
    return stolen.count();
  }
  if (trouble.rule == &kTracedContention) {
    std::int64_t waited = 0;
    for (const auto& [process, time] : lock_waits_) waited += time;
    return waited;
  }
  const auto fact = window_.facts->find(
      {trouble.rule == &kCpuThrottled ? FactKind::throttled : FactKind::memory_pressure,
       trouble.subject});
  if (fact == window_.facts->end()) return 0;
  // A file may claim any amount, and sums of these must not overflow.
  const auto most = static_cast<std::uint64_t>(std::min(window_.covered, kHour).count()) * 1024;
  return static_cast<std::int64_t>(std::min(fact->second, most));
}

std::map<Trouble, std::int64_t> TroubleMeter::costs(std::span<const Row> rows) const {
  std::map<Trouble, std::int64_t> costs;
  // Comparing troubles compares text, so each is looked up once.
  std::array<std::int64_t*, kFindingRules> of_rule{};
  std::vector<std::int64_t*> of_heavy(heavy_.size());
  for (const Row& row : rows) {
    if (const FindingRule* rule = findings_.finding_of(row)) {
      std::int64_t*& cost = of_rule.at(number_of(*rule));
      if (cost == nullptr) cost = &costs[{rule}];
      *cost += row.weight.value;
    } else if (const Trouble* heavy = heavy_work_of(row)) {
      std::int64_t*& cost = of_heavy[heavy - heavy_.data()];
      if (cost == nullptr) cost = &costs[*heavy];
      *cost += row.weight.value;
    }
  }
  const auto covered = static_cast<double>(window_.covered.count());
  const auto weigh = [&](const Trouble& trouble) {
    const std::int64_t lost = withheld(trouble);
    const double least = trouble.rule == &kTracedContention ? kLockWaitCores : kWithheldCores;
    if (static_cast<double>(lost) < least * covered) return;
    double ran = 0;
    for (const Row& row : rows) {
      if (involves(trouble, row)) ran += static_cast<double>(row.weight.value);
    }
    if (ran == 0 && rows.size() < window_.rows.size()) return;
    const double whole = trouble.rule == &kMemoryPressure ? covered : ran;
    if (static_cast<double>(lost) >= trouble.rule->least_share * whole) costs[trouble] = lost;
  };
  weigh({&kSteal});
  weigh({&kMemoryPressure});
  if (!lock_waits_.empty()) weigh({&kTracedContention});
  for (const auto& [fact, amount] : *window_.facts) {
    if (fact.kind == FactKind::throttled) weigh({&kCpuThrottled, fact.subject});
  }
  return costs;
}

bool TroubleMeter::involves(const Trouble& trouble, const Row& row) const {
  const Catalog& catalog = *window_.catalog;
  if (trouble.rule == &kSteal) return true;
  if (trouble.rule == &kMemoryPressure) return (catalog.works[row.work].signs & kReclaims) != 0;
  if (trouble.rule == &kTracedContention) {
    return lock_waits_.contains(catalog.threads[row.thread].process_name);
  }
  if (trouble.rule == &kCpuThrottled) {
    const Thread& thread = catalog.threads[row.thread];
    return !thread.on_behalf && lies_in(catalog.labels[thread.cgroup], trouble.subject);
  }
  if (trouble.rule->signs != 0) return findings_.finding_of(row) == trouble.rule;
  const Trouble* heavy = heavy_work_of(row);
  return heavy != nullptr && *heavy == trouble;
}

std::int64_t TroubleMeter::time_like(const Trouble& trouble, std::span<const Row> rows) const {
  if (trouble.is_withheld()) return withheld(trouble);
  const auto is_alike = [&](const Row& row) {
    const Catalog& catalog = *window_.catalog;
    if (trouble.rule == &kHotModule) {
      const Image& module = catalog.images[module_of(row)];
      return module.kind == trouble.kind && module.name == trouble.subject;
    }
    if (trouble.rule != &kKernelTime) {
      return (catalog.works[row.work].signs & trouble.rule->signs) != 0;
    }
    const LabelId doer = doer_of(row);
    return trouble.subject == (doer != kNone ? catalog.labels[doer] : kInterruptWork);
  };
  std::int64_t time = 0;
  for (const Row& row : rows) {
    if (in_kernel(row.context) && is_alike(row)) time += row.weight.value;
  }
  return time;
}

}  // namespace kheat
