#include "daemon/collect/user_stacks.h"

#include <sys/epoll.h>

#include <cerrno>

#include "common/error.h"
#include "daemon/collect/naming/user_frames.h"
#include "daemon/collect/user_tables.h"
#include "daemon/symbols/user/child_process.h"
#include "daemon/symbols/user/processes.h"

namespace kheat {

struct UserStacks::State {
  State(const UserStackOptions& options, const std::optional<BpfMaps>& maps)
      : files(child, options.state_dir.empty() ? "" : options.state_dir + "/symbols",
              options.debuginfod_urls),
        processes(child, files),
        epoll(::epoll_create1(EPOLL_CLOEXEC)) {
    watch(child.fd());
    if (maps) watch(tables.emplace(options, *maps, processes).fd());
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

  user::ChildProcess child;
  user::MappedFiles files;
  user::Processes processes;
  user::FrameNamer namer;
  std::optional<user::WalkerTables> tables;
  UniqueFd epoll;
};

void UserStacks::configure(const UserStackOptions& options, const BpfMaps& maps) {
  maps.resize("unwind_tables", options.unwind_tables ? USER_TABLE_SLOTS : 1);
}

UserStacks::UserStacks(const UserStackOptions& options, std::optional<BpfMaps> maps)
    : state_(std::make_unique<State>(options, maps)) {}

UserStacks::~UserStacks() = default;

void UserStacks::apply(std::span<const ProcessEvent> events) {
  for (const ProcessEvent& event : events) state_->processes.apply(event);
}

void UserStacks::events_lost(MonoTime from, MonoTime to) { state_->processes.lose(from, to); }

int UserStacks::fd() const { return state_->epoll.get(); }

void UserStacks::work(MonoTime now) {
  state_->processes.advance(now);
  state_->child.work(now);
  if (state_->tables) state_->tables->work(now);
}

void UserStacks::prepare(const RawStack& stack) {
  if (stack.user.empty()) return;
  const user::ProcessPtr& process = state_->process_of(stack);
  if (!process) return;
  const MonoTime now = mono_now();
  const user::CodeMapping* wanted = nullptr;
  for (std::size_t at = 0; at < stack.user.size(); ++at) {
    const std::uint64_t address = user::code_address(stack, at);
    if (wanted != nullptr && wanted->covers(address)) continue;
    wanted = state_->processes.want(process, address, stack.span.first, now);
  }
}

bool UserStacks::ready() const { return !state_->child.busy(mono_now()); }

StackId UserStacks::name(const RawStack& stack, std::uint64_t samples, CatalogBuilder& catalog) {
  if (stack.user.empty()) return kNone;
  if (const user::Process* process = state_->process_of(stack).get()) {
    if (const auto named = state_->namer.name(stack, *process, samples, catalog)) return *named;
    state_->processes.start_over(*process->space);
  }
  return state_->namer.unknown(samples, catalog);
}

void UserStacks::window_done(MonoTime end) {
  state_->namer.window_done();
  state_->processes.trim(end);
  state_->files.trim(end);
  if (state_->tables) state_->tables->trim(end);
}

void UserStacks::report(Health& health) const {
  state_->child.report(health);
  state_->files.report(health);
  state_->processes.report(health);
  state_->namer.report(health);
  if (state_->tables) state_->tables->report(health);
}

std::optional<int> run_child_if_asked(int argc, char** argv) {
  return user::ChildProcess::run_if_asked(argc, argv);
}

}  // namespace kheat
