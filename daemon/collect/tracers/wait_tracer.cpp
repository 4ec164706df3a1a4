#include <unistd.h>

#include <algorithm>
#include <string>
#include <unordered_map>

#include "bpf/tracers/waits.h"
#include "daemon/collect/naming/namer.h"
#include "daemon/collect/tracers/switched_tracer.h"
#include "daemon/model/frame_roles.h"
#include "daemon/model/trace_keys.h"
#include "daemon/model/wait_causes.h"

namespace kheat {
namespace {

// A wait_site and its frames, which it does not own.
struct RawWait {
  wait_site site{};
  RawStack stack;
  std::size_t words = 0;

  bool is(wait_flag flag) const { return (site.flags & flag) != 0; }
};

std::optional<RawWait> wait_in(std::span<const std::uint64_t> words, SampleSpan span) {
  const auto site = record_in<wait_site>(words);
  if (!site) return std::nullopt;
  const auto frames = words.subspan(kWordsIn<wait_site>);
  const std::size_t depth = std::size_t{site->kernel_depth} + site->user_depth;
  if (depth > frames.size()) return std::nullopt;
  return RawWait{*site,
                 {to_raw_thread(site->thread).process, span, frames.first(site->kernel_depth),
                  frames.subspan(site->kernel_depth, site->user_depth), site->user.end,
                  site->user.inode_checksum, site->user.mapping_checksum},
                 kWordsIn<wait_site> + depth};
}

template <typename Visit>
void for_each_ongoing(std::span<const std::uint64_t> listing, MonoTime now, const Visit& visit) {
  constexpr std::size_t kHead = kWordsIn<ongoing_wait> - kWordsIn<wait_site>;
  while (const auto ongoing = record_in<ongoing_wait>(listing)) {
    const auto wait = wait_in(listing.subspan(kHead), {now, now});
    if (!wait) return;
    visit(*ongoing, *wait);
    listing = listing.subspan(kHead + wait->words);
  }
}

// Gives the waits of one window their keys.
class WaitKeys {
 public:
  explicit WaitKeys(Namer& namer) : namer_(namer), builder_(namer.catalog()) {}

  TableKey key_of(const RawWait& wait, std::uint32_t cpu) {
    TableKey key{.thread = namer_.thread(to_raw_thread(wait.site.thread)),
                 .waker = waker_of(wait),
                 .cpu = cpu};
    if (!wait.stack.kernel.empty()) {
      const Namer::Stack stack = stack_of(wait.stack);
      key.stack = stack.id;
      key.charged = stack.charged;
      // Every wait ends in the scheduler, so its work is that of the code that asked for it.
      const StackId asker = blocking_node(catalog(), stack.id);
      const Context context =
          wait.site.thread.kind == USER_THREAD ? Context::syscall : Context::kthread;
      key.work = namer_.work(asker != kNone ? asker : stack.id, context, wait.site.system_call);
    }
    if (wait.is(WAIT_QUEUED)) {
      key.what = builder_.label(wait.is(WAIT_THROTTLED) ? kThrottledCause : kQueuedCause);
      key.flags = wait.is(WAIT_THROTTLED) ? kWaitQueued | kWaitThrottled : kWaitQueued;
    } else {
      explain(wait, key);
    }
    // A marker as the leaf lets a flame graph tell waiting for a CPU from being blocked at the same
    // place. It also stands in for a missing stack.
    if (wait.is(WAIT_QUEUED) || key.stack == kNone) {
      const std::string leaf = '[' + catalog().labels[key.what] + ']';
      key.stack = builder_.stack(key.stack, builder_.marker(leaf, true));
    }
    return key;
  }

 private:
  const Catalog& catalog() const { return builder_.catalog(); }

  ThreadId waker_of(const RawWait& wait) {
    if (wait.is(WAIT_ENDED_BY_THREAD)) return namer_.thread(to_raw_thread(wait.site.waker));
    if (!wait.is(WAIT_ENDED_BY_INTERRUPT) && !wait.is(WAIT_ENDED_BY_OUTSIDER)) return kNone;
    const LabelId name =
        builder_.label(wait.is(WAIT_ENDED_BY_INTERRUPT) ? "[interrupt]" : "[outside]");
    return builder_.thread({.process_name = name, .name = name});
  }

  // The leaf is the BPF program's guess (see wait_site), and is kept only if a function starts at
  // that address. The frames above it are right either way.
  Namer::Stack stack_of(const RawStack& raw) {
    const Namer::Stack named = namer_.stack(raw);
    const StackId stack = named.id;
    const Frame& frame = catalog().frames[catalog().stacks[stack].frame];
    const Function& leaf = catalog().functions[frame.function];
    const bool called = leaf.size > 0 && leaf.offset == frame.offset && !forwards_a_call(leaf.name);
    const StackId caller = catalog().stacks[stack].caller;
    const bool has_caller = caller != kNone && catalog().images[catalog().image_of(caller)].kernel;
    return called || !has_caller ? named : namer_.in_kernel(caller);
  }

  std::size_t rule_of(FunctionId function) {
    const auto [known, is_new] = rules_.try_emplace(function);
    if (is_new) known->second = first_wait_rule(catalog().functions[function].name);
    return known->second;
  }

  void explain(const RawWait& wait, TableKey& key) {
    std::size_t rule = wait_rules().size();
    for (StackId at = key.stack; at != kNone; at = catalog().stacks[at].caller) {
      if (!catalog().images[catalog().image_of(at)].kernel) break;
      rule = std::min(rule, rule_of(catalog().function_of(at)));
    }

    const bool explained = rule < wait_rules().size();
    const FunctionId blocker = explained ? kNone : blocking_function(catalog(), key.stack);
    std::string cause;
    bool idle = false;
    if (explained) {
      const WaitRule& matched = wait_rules()[rule];
      cause = matched.cause;
      idle = matched.idle == WaitRule::Idle::always ||
             (matched.idle == WaitRule::Idle::in_kernel_threads && wait.is(WAIT_IN_KTHREAD));
    } else if (wait.is(WAIT_FOR_WORK) || is_idle_worker(blocker)) {
      cause = "idle worker";
      idle = true;
    } else if (wait.is(WAIT_BRIEF)) {
      cause = wait.is(WAIT_FOR_IO) ? kBriefIoCause : kBriefCause;
    } else {
      cause = blocker != kNone ? catalog().display_name(blocker) : std::string(kUnknownName);
    }
    key.what = builder_.label(cause);
    // The daemon's own workers wait for work on futexes, and would lead every answer.
    if (wait.site.thread.pid == own_pid_ && cause == kFutexCause) idle = true;
    if (idle) key.flags |= kWaitIdle;
    if (wait.is(WAIT_UNINTERRUPTIBLE)) key.flags |= kWaitUninterruptible;
  }

  // These workers are threads of a user process, so their task state does not show that they are
  // idle.
  bool is_idle_worker(FunctionId blocker) const {
    const std::string& name = catalog().functions[blocker].name;
    return name == "io_wq_worker" || name == "io_wqe_worker" || name == "io_sq_thread" ||
           name == "vhost_task_fn" || name == "kvm_nx_huge_page_recovery_worker";
  }

  Namer& namer_;
  CatalogBuilder& builder_;
  std::uint32_t own_pid_ = static_cast<std::uint32_t>(::getpid());
  std::unordered_map<FunctionId, std::size_t> rules_;
};

class WaitTracer : public SwitchedTracer {
 public:
  WaitTracer(std::optional<int> scope, const BpfMaps& sampler) : scope_(scope), sampler_(sampler) {}

 private:
  std::unique_ptr<TraceProgram> attach(Nanos threshold) override {
    return trace_waits(scope_, sampler_, threshold);
  }

  void prepare_stacks(const TraceDrain& drain, const Prepare& prepare) override {
    listed_ = mono_now();
    const auto ask = [&](const RawWait& wait) {
      prepare(to_raw_thread(wait.site.thread), wait.stack);
    };
    for (const TraceSite& site : drain.sites) {
      if (const auto wait = wait_in(site.words, site.span)) ask(*wait);
    }
    for_each_ongoing(drain.listing, listed_,
                     [&](const ongoing_wait&, const RawWait& wait) { ask(wait); });
  }

  std::vector<MeasureTable> name(const TraceDrain& drain, Namer& namer) override {
    WaitKeys keys(namer);
    Rows rows;
    for (const TraceSite& site : drain.sites) {
      if (const auto wait = wait_in(site.words, site.span)) {
        rows.add(keys.key_of(*wait, site.cpu), site.amounts);
      }
    }
    for_each_ongoing(drain.listing, listed_, [&](const ongoing_wait& ongoing, RawWait wait) {
      const auto cpu = static_cast<std::uint32_t>(ongoing.cpu);
      TableKey key = keys.key_of(wait, cpu);
      key.flags |= kWaitOngoing;
      if (wait.is(WAIT_CONTINUES)) key.flags |= kWaitThroughout;
      const auto share = wait.is(WAIT_QUEUED) ? ongoing.queued : ongoing.blocked;
      rows.add(key, {.total = static_cast<std::int64_t>(share),
                     .largest = static_cast<std::int64_t>(ongoing.age)});
      if (!wait.is(WAIT_QUEUED) || ongoing.blocked == 0) return;
      // The thread was blocked for part of this window, and now waits for a CPU. The BPF table will
      // count the wait when it ends, but without this time, so the time is added here.
      wait.site.flags &= ~WAIT_QUEUED;
      rows.add(keys.key_of(wait, cpu), {.total = static_cast<std::int64_t>(ongoing.blocked)});
    });
    return {rows.table(kWaits)};
  }

  std::optional<int> scope_;
  BpfMaps sampler_;
  MonoTime listed_{};
};

}  // namespace

std::shared_ptr<SwitchedTracer> make_wait_tracer(std::optional<int> scope, const BpfMaps& sampler) {
  return std::make_shared<WaitTracer>(scope, sampler);
}

}  // namespace kheat
