#include <chrono>
#include <cstring>
#include <string>
#include <unordered_map>

#include "bpf/tracers/kvm.h"
#include "common/error.h"
#include "common/text.h"
#include "daemon/arch/arch.h"
#include "daemon/collect/naming/namer.h"
#include "daemon/collect/tracers/switched_tracer.h"
#include "daemon/collect/tracers/vm_names.h"
#include "daemon/model/trace_keys.h"

namespace kheat {
namespace {

static_assert(VCPU_GUEST == static_cast<int>(VmTime::guest));
static_assert(VCPU_KVM == static_cast<int>(VmTime::kvm));
static_assert(VCPU_VMM == static_cast<int>(VmTime::vmm));
static_assert(VCPU_QUEUED == static_cast<int>(VmTime::queued));
static_assert(VCPU_BLOCKED == static_cast<int>(VmTime::blocked));
static_assert(VCPU_HALTED == static_cast<int>(VmTime::halted));
static_assert(VCPU_POLLING == static_cast<int>(VmTime::polling));
static_assert(EXIT_TO_USER_SPACE == static_cast<int>(kExitToUserSpace));
static_assert(EXIT_PORT == static_cast<int>(kExitPort));
static_assert(EXIT_MMIO == static_cast<int>(kExitMmio));
static_assert(EXIT_WRITE == static_cast<int>(kExitWrite));

// A VM's last events come after its threads have left the listing: with the next drain, or later if
// it has much memory to free. They must still find its name.
constexpr std::chrono::minutes kVmOutlivesListing{1};

std::vector<listed_thread> threads_listed(std::span<const std::uint64_t> listing) {
  std::vector<listed_thread> threads;
  while (const auto thread = record_in<listed_thread>(listing)) {
    threads.push_back(*thread);
    listing = listing.subspan(kWordsIn<listed_thread>);
  }
  return threads;
}

// A vhost worker is named after the thread that set its device up.
std::optional<std::uint32_t> owner_of_vhost_worker(const listed_thread& listed) {
  constexpr std::string_view kPrefix = "vhost-";
  const TaskName comm = to_raw_thread(listed.thread).name;
  const std::string_view name = text_of(comm);
  if (listed.role == LISTED_THREAD || !name.starts_with(kPrefix)) return std::nullopt;
  return parse_integer<std::uint32_t>(name.substr(kPrefix.size()));
}

Error kvm_refusal() {
  return Error("cannot trace VM exits", std::string(arch::kKvm.why_not_traced),
               "`kheat top --by process` shows what each VM costs, and `kheat latency` its waits");
}

class VmTracer : public SwitchedTracer {
 public:
  explicit VmTracer(std::optional<int> scope) : scope_(scope) {}

 private:
  struct Vm {
    std::string name;
    RawThread vcpu;  // any of its vCPUs
    MonoTime last_seen{};
  };

  bool has_subject() const override {
    return !arch::kKvm.why_not_traced.empty() || kvm_is_loaded();
  }

  std::unique_ptr<TraceProgram> attach(Nanos /*threshold*/) override {
    if (!arch::kKvm.why_not_traced.empty()) throw kvm_refusal();
    auto format = std::make_shared<const arch::ExitFormat>(read_exit_format());
    auto program = trace_vms(scope_, *format);
    const std::lock_guard lock(format_mutex_);
    format_ = std::move(format);
    return program;
  }

  std::shared_ptr<const arch::ExitFormat> format() {
    const std::lock_guard lock(format_mutex_);
    return format_;
  }

  std::vector<MeasureTable> name(const TraceDrain& drain, Namer& namer) override {
    if (!drain.opening.empty()) remember(threads_listed(drain.opening));
    for (const TraceSite& traced : drain.sites) note_arguments(traced);

    const auto reasons = format();
    Rows exits;
    Rows times;
    for (const TraceSite& traced : drain.sites) {
      const auto site = record_in<vm_site>(traced.words);
      if (!site || site->occurrence.kind == VM_SITE_ARGUMENTS) continue;
      const vm_occurrence& occurrence = site->occurrence;
      TableKey key = key_of_vcpu(to_raw_thread(site->thread), occurrence.vcpu, namer);
      if (occurrence.kind == VM_SITE_ACTIVITY) {
        key.flags = occurrence.what;
        times.add(key, {.total = traced.amounts.total});
      } else {
        key.what = namer.catalog().label(reasons->reason(occurrence.isa, occurrence.what));
        key.flags = occurrence.flags;
        key.number = occurrence.address;
        exits.add(key, traced.amounts);
      }
    }
    const std::vector<listed_thread> threads = threads_listed(drain.listing);
    add_listed(threads, namer, times);
    remember(threads);
    return {exits.table(kVmExits), times.table(kVmTime)};
  }

  Vm& vm_of(const RawThread& vcpu) {
    Vm& vm = vms_[vcpu.process.pid];
    if (vm.vcpu.process != vcpu.process) vm = {.vcpu = vcpu};
    vm.last_seen = mono_now();
    return vm;
  }

  void note_arguments(const TraceSite& traced) {
    const auto site = record_in<vm_site>(traced.words);
    if (!site || site->occurrence.kind != VM_SITE_ARGUMENTS) return;
    const auto bytes = std::as_bytes(std::span(traced.words).subspan(kWordsIn<vm_site>));
    std::string arguments(std::min<std::size_t>(bytes.size(), site->occurrence.what), '\0');
    std::memcpy(arguments.data(), bytes.data(), arguments.size());
    vm_of(to_raw_thread(site->thread)).name = vm_name_in_arguments(arguments);
  }

  TableKey key_of_vcpu(const RawThread& vcpu, std::uint32_t number, Namer& namer) {
    const ThreadId thread = namer.thread(vcpu);
    const Catalog& catalog = namer.catalog().catalog();
    std::string& name = vm_of(vcpu).name;
    if (name.empty()) name = vm_name_in_cgroup(catalog.labels[catalog.threads[thread].cgroup]);
    if (name.empty()) name = catalog.labels[catalog.threads[thread].process_name];
    return {.subject = namer.catalog().label(name), .thread = thread, .cpu = number};
  }

  void add_listed(const std::vector<listed_thread>& threads, Namer& namer, Rows& times) {
    std::unordered_map<std::uint32_t, RawThread> by_tid;
    for (const listed_thread& listed : threads) {
      by_tid[listed.thread.tid] = to_raw_thread(listed.thread);
      if (listed.role != LISTED_VCPU) continue;
      TableKey key = key_of_vcpu(to_raw_thread(listed.thread), listed.vcpu, namer);
      key.flags = listed.activity;
      times.add(key, {.total = static_cast<std::int64_t>(listed.time)});
    }
    for (const listed_thread& listed : threads) {
      const auto owner = owner_of_vhost_worker(listed);
      const bool apart = owner && listed.role == LISTED_KERNEL_WORKER;
      const auto process = by_tid[apart ? *owner : listed.thread.tid].process;
      const auto vm = vms_.find(process.pid);
      if (listed.role == LISTED_VCPU || vm == vms_.end()) continue;
      if (process != vm->second.vcpu.process) continue;
      const std::uint64_t before = used_[listed.thread.tid];
      if (listed.time <= before) continue;
      TableKey key = key_of_vcpu(vm->second.vcpu, 0, namer);
      key.flags = static_cast<std::uint32_t>(owner ? VmTime::vhost : VmTime::vmm);
      if (apart) key.number = listed.thread.pid;
      times.add(key, {.total = static_cast<std::int64_t>(listed.time - before)});
    }
  }

  // Notes each thread's CPU time, and drops the threads and VMs that are gone.
  void remember(const std::vector<listed_thread>& threads) {
    const MonoTime now = mono_now();
    used_.clear();
    for (const listed_thread& listed : threads) {
      if (const auto vm = vms_.find(listed.thread.pid); vm != vms_.end()) {
        vm->second.last_seen = now;
      }
      used_[listed.thread.tid] = listed.role == LISTED_VCPU ? UINT64_MAX : listed.time;
    }
    std::erase_if(vms_,
                  [&](const auto& vm) { return now - vm.second.last_seen > kVmOutlivesListing; });
  }

  std::optional<int> scope_;
  std::mutex format_mutex_;
  std::shared_ptr<const arch::ExitFormat> format_;
  std::unordered_map<std::uint32_t, Vm> vms_;              // by pid
  std::unordered_map<std::uint32_t, std::uint64_t> used_;  // CPU time at the last listing, by tid
};

}  // namespace

std::shared_ptr<SwitchedTracer> make_vm_tracer(std::optional<int> scope) {
  return std::make_shared<VmTracer>(scope);
}

}  // namespace kheat
