#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "common/error.h"
#include "common/glob.h"
#include "daemon/model/trace_keys.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/trace_scan.h"
#include "daemon/query/traces/trace_views.h"

namespace kheat {
namespace {

constexpr int kMostVmPatterns = 1000;

struct ExitGroup {
  std::string reason;
  std::uint32_t vcpu = 0;
  std::uint64_t address = 0;
  bool write = false;

  auto operator<=>(const ExitGroup&) const = default;
};

struct ExitSums {
  Amounts amounts;
  std::uint64_t user_space = 0;
};

struct VmSums {
  std::array<Nanos, kVmTimeCount> time{};
  std::set<std::uint32_t> vcpus;
  std::set<std::uint32_t> workers;
  std::uint64_t exits = 0;
  std::map<ExitGroup, ExitSums> groups;
  Nanos time_in_groups{};

  double millis(VmTime part) const { return to_millis(time.at(static_cast<std::size_t>(part))); }
};

void summarize_vm(const VmSums& sums, v1::VmSummary& vm) {
  vm.set_vcpus(static_cast<std::uint32_t>(sums.vcpus.size()));
  vm.set_exits(sums.exits);
  vm.set_guest_ms(sums.millis(VmTime::guest));
  vm.set_kvm_ms(sums.millis(VmTime::kvm));
  vm.set_vmm_ms(sums.millis(VmTime::vmm));
  vm.set_vhost_ms(sums.millis(VmTime::vhost));
  vm.set_run_queue_ms(sums.millis(VmTime::queued));
  vm.set_blocked_ms(sums.millis(VmTime::blocked));
  vm.set_polling_ms(sums.millis(VmTime::polling));
  vm.set_halted_ms(sums.millis(VmTime::halted) + vm.polling_ms());
  const double overhead = vm.kvm_ms() + vm.vmm_ms() + vm.vhost_ms() + vm.run_queue_ms();
  if (overhead > 0) vm.set_overhead_percent(100 * overhead / (overhead + vm.guest_ms()));
  for (const std::uint32_t pid : sums.workers) vm.add_worker_pids(pid);
}

class KvmTally {
 public:
  KvmTally(const v1::KvmRequest& request, const QueryInput& input)
      : request_(request),
        filter_(request.filter()),
        sort_(choice_of(request.sort(), "--sort", {"time", "count", "max"})),
        vcpus_(request.vcpus().begin(), request.vcpus().end()) {
    answer_.set_by(choice_of(request.by(), "--by", {"reason", "vcpu", "port", "mmio"}));
    refuse_options_beyond(request.filter(), kVmExits);
    if (request.vms_size() > kMostVmPatterns) {
      throw UsageError("the filter is too large", "--vm takes at most 1000 patterns");
    }
    scan_trace(input, kVmExits, filter_, {.pids = true},
               [this](const Window& window, const MeasureTable& /*exits*/) { add(window); })
        .copy_to(answer_);
  }

  v1::KvmAnswer finish() {
    for (const auto& [identity, sums] : vms_) {
      v1::VmSummary& vm = *answer_.add_vms();
      vm.set_vm(identity.first);
      vm.set_pid(identity.second);
      summarize_vm(sums, vm);
      for (const auto& [group, exits] : sums.groups) add_row(vm, sums, group, exits);
    }
    const auto cost = [](const v1::VmSummary& vm) {
      return vm.kvm_ms() + vm.vmm_ms() + vm.vhost_ms();
    };
    keep_first(*answer_.mutable_vms(), 0,
               [&](const auto& a, const auto& b) { return cost(a) > cost(b); });
    answer_.set_omitted(
        keep_first(*answer_.mutable_rows(), request_.limit(), [&](const auto& a, const auto& b) {
          if (sort_ == "count") return a.count() > b.count();
          return sort_ == "max" ? a.max_ms() > b.max_ms() : a.total_ms() > b.total_ms();
        }));
    return std::move(answer_);
  }

 private:
  void add(const Window& window) {
    const Catalog& catalog = *window.catalog;
    for (const MeasureTable& table : window.tables) {
      if (table.measure != kVmExits && table.measure != kVmTime) continue;
      for (const auto& [key, amounts] : table.rows) {
        const std::string& name = catalog.labels[key.subject];
        if (!filter_.matches_thread(key.thread) || !passes_globs(request_.vms(), name)) continue;
        VmSums& vm = vms_[{name, catalog.threads[key.thread].pid}];
        if (table.measure == kVmExits) {
          add_exits(key, amounts, catalog.labels[key.what], vm);
        } else if (key.flags < kVmTimeCount) {
          vm.time.at(key.flags) += Nanos(amounts.total);
          if (key.number != 0) vm.workers.insert(static_cast<std::uint32_t>(key.number));
        }
      }
    }
  }

  void add_exits(const TableKey& key, const Amounts& amounts, const std::string& reason,
                 VmSums& vm) const {
    vm.vcpus.insert(key.cpu);
    vm.exits += amounts.count;
    if (!vcpus_.empty() && !vcpus_.contains(key.cpu)) return;
    ExitGroup group{reason, answer_.by() == "vcpu" ? key.cpu : 0};
    if (by_address()) {
      if ((key.flags & (answer_.by() == "port" ? kExitPort : kExitMmio)) == 0) return;
      group.address = key.number;
      group.write = (key.flags & kExitWrite) != 0;
    }
    ExitSums& sums = vm.groups[group];
    sums.amounts.add(amounts);
    if ((key.flags & kExitToUserSpace) != 0) sums.user_space += amounts.count;
    vm.time_in_groups += Nanos(amounts.total);
  }

  bool by_address() const { return answer_.by() == "port" || answer_.by() == "mmio"; }

  void add_row(const v1::VmSummary& vm, const VmSums& whole, const ExitGroup& group,
               const ExitSums& sums) {
    const Amounts& amounts = sums.amounts;
    const auto count = static_cast<double>(std::max<std::uint64_t>(amounts.count, 1));
    v1::ExitRow& row = *answer_.add_rows();
    row.set_vm(vm.vm());
    row.set_pid(vm.pid());
    if (answer_.by() == "vcpu") row.set_vcpu(group.vcpu);
    row.set_reason(group.reason);
    if (by_address()) {
      row.set_address(fmt::format("{:#x}", group.address));
      row.set_access(group.write ? "write" : "read");
    }
    row.set_count(amounts.count);
    row.set_user_space(sums.user_space);
    row.set_per_second(count / answer_.tracing().seconds());
    row.set_total_ms(to_millis(Nanos(amounts.total)));
    row.set_time_share(row.total_ms() / to_millis(std::max(whole.time_in_groups, 1ns)));
    row.set_min_ms(to_millis(Nanos(amounts.smallest)));
    row.set_mean_ms(row.total_ms() / count);
    row.set_p99_ms(to_millis(Nanos(quantile(amounts, 0.99))));
    row.set_max_ms(to_millis(Nanos(amounts.largest)));
  }

  const v1::KvmRequest& request_;
  RowFilter filter_;
  std::string sort_;
  std::set<std::uint32_t> vcpus_;
  std::map<std::pair<std::string, std::uint32_t>, VmSums> vms_;  // by name and pid
  v1::KvmAnswer answer_;
};

}  // namespace

v1::KvmAnswer kvm_view(const v1::KvmRequest& request, const QueryInput& input) {
  return KvmTally(request, input).finish();
}

}  // namespace kheat
