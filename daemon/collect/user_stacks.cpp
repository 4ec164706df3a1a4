#include "daemon/collect/user_stacks.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <cerrno>
#include <utility>

#include "bpf/sampler/sampler.h"
#include "common/error.h"
#include "daemon/collect/naming/user_frames.h"
#include "daemon/collect/user_tables.h"
#include "daemon/helper/client/helper_process.h"
#include "daemon/kernel/perf/stack_limit.h"
#include "daemon/symbols/runtimes/runtime_search.h"
#include "daemon/symbols/runtimes/runtimes.h"
#include "daemon/symbols/user/processes.h"

namespace kheat {

struct UserStacks::State {
  State(const UserStackOptions& options, const std::optional<BpfMaps>& maps,
        std::function<void()> load_walkers)
      : files(child, options.state_dir.empty() ? "" : options.state_dir + "/symbols",
              options.debuginfod_urls),
        processes(child, files),
        search(
            processes,
            [this](const ProcessKey& process, const user::RuntimeFile& file, std::uint64_t bias) {
              if (runtimes) runtimes->found(process, file, bias, mono_now());
            }),
        epoll(::epoll_create1(EPOLL_CLOEXEC)),
        timer(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
    watch(child.fd());
    if (!maps) return;
    watch(tables.emplace(options, *maps, processes, files.indexes(), search).fd());
    watch(timer.get());
    load_walkers_early = load_walkers;
    const auto load = [this, load_walkers = std::move(load_walkers)] {
      load_walkers_early = nullptr;
      if (load_walkers) load_walkers();
    };
    const auto watch_requests = [this](int fd) { watch(fd); };
    runtimes.emplace(child, script_maps.emplace(*maps, watch_requests, load), options.runtimes_off);
  }

  // The walkers then load while the runtime starts and its file is read.
  void load_walkers_for(const ProcessEvent& event) {
    const auto* mapped = std::get_if<Mapped>(&event.what);
    if (load_walkers_early && mapped != nullptr && user::suggests_a_runtime(mapped->path)) {
      std::exchange(load_walkers_early, nullptr)();
    }
  }

  // Setting the timer also clears it, once it has expired.
  void wake_at(MonoTime time) {
    if (time == user::kForever && wake_time == user::kForever) return;
    wake_time = time;
    const Nanos at = time == user::kForever ? 0ns : time.time_since_epoch();
    const itimerspec setting{.it_value = {at / kSecond, (at % kSecond).count()}};
    ::timerfd_settime(timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  void watch(int fd) const {
    epoll_event event{.events = EPOLLIN};
    if (::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
      throw Error("cannot set up the naming of user stacks", errno_text(errno));
    }
  }

  const user::ProcessPtr& process_of(const RawStack& stack) {
    return processes.find(stack.process.pid, stack.process.started, stack.span.first,
                          stack.span.last);
  }

  std::optional<Bound> why_cut(const RawStack& stack, const user::NamedStack& named) const {
    if (named.is_whole) return std::nullopt;
    if (stack.user_end == USER_STACK_NO_ROOM) return Bound::stack_room;
    if (stack.user.size() == USER_STACK_DEPTH && stack.user_end <= USER_STACK_TOO_DEEP) {
      return Bound::user_stack_depth;
    }
    if (stack.user_end == USER_STACK_FRAME_POINTERS && stack.user.size() >= perf_stack_limit()) {
      return Bound::perf_stack_depth;
    }
    if (stack.user_end != USER_STACK_NO_TABLE || !tables) return std::nullopt;
    if (named.lacks_table != nullptr) {
      const auto shortage = tables->why_missing(named.lacks_table->key, stack.span.first);
      if (shortage) return shortage;
    }
    return named.lacks_names ? std::nullopt : std::optional(Bound::unwind_table_absent);
  }

  std::optional<Bound> why_unknown(const RawStack& stack) const {
    return processes.why_unknown(stack.process.pid, stack.span.first);
  }

  user::HelperProcess child;
  user::MappedFiles files;
  user::Processes processes;
  user::RuntimeSearch search;
  std::function<void()> load_walkers_early;  // null once they are being loaded
  std::optional<ScriptMaps> script_maps;
  std::optional<user::Runtimes> runtimes;
  user::FrameNamer namer;
  std::optional<user::WalkerTables> tables;
  UniqueFd epoll;
  UniqueFd timer;
  MonoTime wake_time = user::kForever;
};

void UserStacks::configure(const UserStackOptions& options, const BpfMaps& maps) {
  maps.resize("unwind_tables", options.unwind_tables ? USER_TABLE_SLOTS : 1);
}

UserStacks::UserStacks(const UserStackOptions& options, std::optional<BpfMaps> maps,
                       std::function<void()> load_walkers)
    : state_(std::make_unique<State>(options, maps, std::move(load_walkers))) {}

UserStacks::~UserStacks() = default;

void UserStacks::apply(std::span<const ProcessEvent> events) {
  for (const ProcessEvent& event : events) {
    state_->processes.apply(event);
    if (state_->runtimes) state_->runtimes->apply(event);
    state_->load_walkers_for(event);
  }
}

void UserStacks::events_lost(MonoTime from, MonoTime to) { state_->processes.lose(from, to); }

int UserStacks::fd() const { return state_->epoll.get(); }

void UserStacks::work(MonoTime now) {
  state_->processes.advance(now);
  state_->child.work(now);
  if (state_->tables) state_->tables->work(now);
  state_->search.work(now);
  if (state_->runtimes) state_->wake_at(state_->runtimes->work(now));
}

void UserStacks::prepare(const RawStack& stack) {
  if (stack.user.empty()) return;
  const user::ProcessPtr& process = state_->process_of(stack);
  if (!process) return;
  const MonoTime now = mono_now();
  const user::CodeMapping* wanted = nullptr;
  std::optional<user::Runtimes>& runtimes = state_->runtimes;
  if (runtimes) runtimes->prepare(stack, now);
  for (std::size_t at = 0; at < stack.user.size(); ++at) {
    if (user::is_script_frame(stack, at)) continue;
    const std::uint64_t address = user::code_address(stack, at);
    if (wanted != nullptr && wanted->covers(address)) continue;
    wanted = state_->processes.want(process, address, stack.span.first, now);
    // The walker tells of each process only once, and that can be lost.
    if (wanted != nullptr && runtimes && user::may_have_runtime(*wanted) &&
        stack.process.started != MonoTime{} && !runtimes->knows(stack.process)) {
      state_->search.follow(stack.process, process, address, stack.span.first);
    }
  }
}

bool UserStacks::ready() const { return !state_->child.busy(mono_now()); }

UserStacks::Named UserStacks::name(const RawStack& stack, std::uint64_t samples,
                                   CatalogBuilder& catalog) {
  if (stack.user_end == USER_STACK_IN_ENTRY) return {state_->namer.in_entry(samples, catalog)};
  if (stack.user.empty()) return {};
  if (const user::Process* process = state_->process_of(stack).get()) {
    const user::Runtimes* runtimes = state_->runtimes ? &*state_->runtimes : nullptr;
    if (auto named = state_->namer.name(stack, *process, samples, catalog, runtimes)) {
      if (const auto refused =
              runtimes != nullptr ? runtimes->why_native(stack.process) : std::nullopt) {
        named->lacks_names = refused;
      }
      const bool lacks_only_mapping = named->lacks_mapping && !named->lacks_names;
      return {named->stack, state_->why_cut(stack, *named),
              lacks_only_mapping ? state_->why_unknown(stack) : named->lacks_names,
              named->lacks_map};
    }
    state_->processes.start_over(*process->space);
  }
  return {.stack = state_->namer.unknown(samples, catalog),
          .unnamed_by = state_->why_unknown(stack)};
}

void UserStacks::window_done(MonoTime end) {
  state_->namer.window_done();
  state_->processes.trim(end);
  state_->files.trim(end);
  if (state_->tables) state_->tables->trim(end);
  state_->search.work(end);
  if (state_->runtimes) {
    state_->runtimes->trim(end);
    state_->wake_at(state_->runtimes->work(mono_now()));
  }
}

void UserStacks::report(Health& health) const {
  state_->child.report(health);
  state_->files.report(health);
  state_->processes.report(health);
  state_->namer.report(health);
  if (state_->tables) state_->tables->report(health);
  if (state_->runtimes) state_->runtimes->report(health);
}

}  // namespace kheat
