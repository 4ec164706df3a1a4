#include "daemon/kernel/sampling/unwind_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "common/error.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/arch/arch.h"
#include "daemon/base/files.h"
#include "daemon/kernel/bpf/kernel_memory.h"
#include "daemon/kernel/sampling/file_slots.h"
#include "daemon/kernel/sampling/usercopy_backport.h"

namespace kheat {
namespace {

using KernelRelease = std::array<unsigned, 3>;

KernelRelease kernel_release_in(std::string_view text) {
  KernelRelease release{};
  const auto numbers = split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  for (std::size_t i = 0; i < numbers.size() && i < release.size(); ++i) {
    release[i] = parse_integer<unsigned>(numbers[i]).value_or(0);
  }
  return release;
}

}  // namespace

bool may_deadlock_reading_user_memory(std::string_view release, std::string_view version,
                                      const std::function<bool()>& has_backported_deadlock) {
  KernelRelease number = kernel_release_in(release);
  // Debian's release is 6.1.0 whatever the stable version, which it puts in the other string.
  constexpr std::string_view kDebian = "Debian ";
  if (const std::size_t at = version.find(kDebian); at != std::string_view::npos) {
    number = std::max(number, kernel_release_in(version.substr(at + kDebian.size())));
  }
  const auto within = [&](KernelRelease from, KernelRelease to) {
    return from <= number && number < to;
  };
  if (within({}, {5, 19, 0})) return has_backported_deadlock();
  // The fix is "mm: Fix copy_from_user_nofault()", which 6.2 never got.
  return within({5, 19, 0}, {6, 3, 10}) && !within({6, 1, 36}, {6, 2, 0});
}

bool running_kernel_has_backported_deadlock() {
  UsercopyBackport kernel;
  if (!for_each_line("/proc/kallsyms", [&](std::string_view line) { kernel.take(line); })) {
    return true;
  }
  const KernelMemory memory;
  return kernel.may_deadlock(
      *isa::instruction_set_of(arch::kElfMachine),
      [&](std::uint64_t address, std::size_t size) { return memory.read(address, size); });
}

struct UnwindMaps::State {
  // Returns 0, or a negative errno.
  using Change = std::function<int()>;

  explicit State(const BpfMaps& maps)
      : tables(maps.fd("unwind_tables")), files(maps.fd("unwind_files")) {}

  void queue(Change change) {
    const std::lock_guard lock(mutex);
    changes.push_back(std::move(change));
    wake.notify_one();
  }

  void run() {
    ::pthread_setname_np(::pthread_self(), "unwind-tables");
    std::unique_lock lock(mutex);
    while (true) {
      wake.wait(lock, [this] { return stop || !changes.empty(); });
      if (stop) return;
      const Change change = std::move(changes.front());
      changes.pop_front();
      lock.unlock();
      if (const int failure = change(); failure != 0) {
        last_error = -failure;
        ++failures;
      }
      file_capacity = files.capacity();
      lock.lock();
    }
  }

  int tables;
  FileSlots files;  // the thread's own
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring{nullptr, ring_buffer__free};
  std::vector<user_request> requests;
  std::atomic<std::uint64_t> failures{0};
  std::atomic<int> last_error{0};
  std::atomic<std::uint32_t> file_capacity{0};

  mutable std::mutex mutex;
  std::condition_variable wake;
  std::deque<Change> changes;
  bool stop = false;
  std::thread thread;
};

UnwindMaps::UnwindMaps(const BpfMaps& maps, const user_walk_settings& settings)
    : state_(std::make_unique<State>(maps)) {
  const auto take = [](void* requests, void* record, std::size_t /*size*/) {
    static_cast<std::vector<user_request>*>(requests)->push_back(
        *static_cast<user_request*>(record));
    return 0;
  };
  state_->ring.reset(
      ring_buffer__new(maps.fd("unwind_requests"), take, &state_->requests, nullptr));
  const std::uint32_t only = 0;
  if (!state_->ring || !maps.update("unwind_settings", &only, &settings)) {
    throw Error("cannot set up the walker of user stacks", errno_text(errno));
  }
  state_->thread = std::thread([this] { state_->run(); });
}

UnwindMaps::~UnwindMaps() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->stop = true;
  }
  state_->wake.notify_one();
  state_->thread.join();
}

int UnwindMaps::fd() const { return ring_buffer__epoll_fd(state_->ring.get()); }

std::vector<user_request> UnwindMaps::take_requests() {
  ring_buffer__consume(state_->ring.get());
  return std::exchange(state_->requests, {});
}

std::uint64_t UnwindMaps::bytes_for(std::size_t table_size) {
  const auto page = static_cast<std::uint64_t>(::getpagesize());
  return (table_size + page - 1) / page * page + page;  // the map's own header takes one
}

bool UnwindMaps::load(std::uint32_t slot, std::string_view table, std::uint64_t file_key,
                      std::uint32_t flags) {
  const bpf_map_create_opts options{.sz = sizeof options,
                                    .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP};
  const auto cells = static_cast<std::uint32_t>(table.size() / sizeof(std::uint64_t));
  const auto map = std::make_shared<UniqueFd>(bpf_map_create(
      BPF_MAP_TYPE_ARRAY, "kheat_unwind", sizeof slot, sizeof(std::uint64_t), cells, &options));
  if (!*map) return false;
  void* memory = ::mmap(nullptr, table.size(), PROT_WRITE, MAP_SHARED, map->get(), 0);
  if (memory == MAP_FAILED) return false;
  std::memcpy(memory, table.data(), table.size());
  ::munmap(memory, table.size());
  // Filling the slot waits for a grace period. Binding first lets the walker use the table without
  // that wait.
  bind(file_key, slot | flags);
  state_->queue([tables = state_->tables, slot, map] {
    const int fd = map->get();
    return bpf_map_update_elem(tables, &slot, &fd, BPF_ANY);
  });
  return true;
}

void UnwindMaps::unload(std::uint32_t slot) {
  state_->queue([tables = state_->tables, slot] { return bpf_map_delete_elem(tables, &slot); });
}

void UnwindMaps::bind(std::uint64_t file_key, std::uint32_t slot) {
  state_->queue([files = &state_->files, file_key, slot] { return files->bind(file_key, slot); });
}

void UnwindMaps::unbind(std::uint64_t file_key) {
  state_->queue([files = &state_->files, file_key] { return files->unbind(file_key); });
}

std::size_t UnwindMaps::backlog() const {
  const std::lock_guard lock(state_->mutex);
  return state_->changes.size();
}

std::uint64_t UnwindMaps::failures() const { return state_->failures; }
int UnwindMaps::last_error() const { return state_->last_error; }
std::uint32_t UnwindMaps::file_capacity() const { return state_->file_capacity; }

}  // namespace kheat
