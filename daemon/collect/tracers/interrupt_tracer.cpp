#include <fmt/format.h>

#include <array>
#include <cstring>
#include <string>

#include "bpf/tracers/interrupts.h"
#include "daemon/arch/arch.h"
#include "daemon/collect/naming/namer.h"
#include "daemon/collect/tracers/switched_tracer.h"
#include "daemon/model/trace_keys.h"

namespace kheat {
namespace {

// As in /proc/softirqs.
constexpr std::array<std::string_view, 10> kSoftirqNames{
    "HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"};

std::string_view device_of(const handler_site& site) {
  return {site.device, ::strnlen(site.device, sizeof(site.device))};
}

// The IPIs that x86 has too get the names of its vectors, so that one filter works on any host.
std::string_view name_of_ipi(std::string_view purpose) {
  if (purpose == "Rescheduling interrupts") return "reschedule IPI";
  if (purpose == "Function call interrupts") return "function call IPI";
  if (purpose == "IRQ work interrupts") return "irq work";
  return purpose == "Timer broadcast interrupts" ? "timer broadcast IPI" : purpose;
}

std::string source_of_handler(const handler_site& site) {
  switch (site.kind) {
    case HANDLER_DEVICE:
    case HANDLER_THREAD:
      return fmt::format("irq {} {}", site.number, device_of(site));
    case HANDLER_HRTIMER:
      return "hrtimer";
    case HANDLER_TIMER:
      return "timer";
    case HANDLER_TASKLET:
      return "tasklet";
    case HANDLER_NAPI:
      return "napi";
    case HANDLER_CALL:
      return "ipi";
    case HANDLER_NMI:
      return "nmi";
    default:
      return {};
  }
}

std::string name_of_dispatcher(const handler_site& site) {
  if (site.kind == HANDLER_IPI) return std::string(name_of_ipi(device_of(site)));
  if (site.kind == HANDLER_SOFTIRQ) {
    return site.number < kSoftirqNames.size() ? std::string(kSoftirqNames[site.number])
                                              : fmt::format("softirq {}", site.number);
  }
  const std::string_view name = arch::name_of_vector(site.number);
  return name.empty() ? fmt::format("vector {:#x}", site.number) : std::string(name);
}

Context context_of_handler(const handler_site& site) {
  if (site.kind == HANDLER_THREAD) return Context::kthread;
  return site.soft != 0 ? Context::softirq : Context::hardirq;
}

TableKey key_of_handler(const handler_site& site, const TraceSite& traced, Namer& namer) {
  CatalogBuilder& builder = namer.catalog();
  TableKey key{.subject = builder.label(source_of_handler(site)),
               .cpu = traced.cpu,
               .context = context_of_handler(site)};
  if (site.function == 0) {
    key.what = builder.label(name_of_dispatcher(site));
    key.charged = builder.image({.kind = ImageKind::vmlinux, .kernel = true, .name = "vmlinux"});
    return key;
  }
  const std::array<std::uint64_t, 1> address{site.function};
  const StackId stack = namer.stack({.span = traced.span, .kernel = address}).id;
  key.charged = builder.catalog().image_of(stack);
  key.work = namer.work(stack, key.context);
  key.what = builder.label(builder.catalog().display_name(builder.catalog().function_of(stack)));
  return key;
}

class InterruptTracer : public SwitchedTracer {
 public:
  explicit InterruptTracer(std::optional<int> scope) : scope_(scope) {}

 private:
  std::unique_ptr<TraceProgram> attach(Nanos /*threshold*/) override {
    return trace_interrupts(scope_);
  }

  std::vector<MeasureTable> name(const TraceDrain& drain, Namer& namer) override {
    Rows rows;
    for (const TraceSite& traced : drain.sites) {
      if (const auto site = record_in<handler_site>(traced.words)) {
        rows.add(key_of_handler(*site, traced, namer), traced.amounts);
      }
    }
    return {rows.table(kInterrupts)};
  }

  std::optional<int> scope_;
};

}  // namespace

std::shared_ptr<SwitchedTracer> make_interrupt_tracer(std::optional<int> scope) {
  return std::make_shared<InterruptTracer>(scope);
}

}  // namespace kheat
