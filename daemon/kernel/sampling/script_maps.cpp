#include "daemon/kernel/sampling/script_maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>
#include <utility>

#include "common/error.h"
#include "common/unique_fd.h"

namespace kheat {
namespace {

void require_script_map(bool made) {
  if (!made) throw Error("cannot make the maps for script frames", errno_text(errno));
}

UniqueFd make_script_map(bpf_map_type type, std::uint32_t value_size, std::uint32_t entries,
                         std::uint32_t flags) {
  const bpf_map_create_opts options{.sz = sizeof options, .map_flags = flags};
  const std::uint32_t key_size = value_size != 0 ? sizeof(std::uint32_t) : 0;
  UniqueFd map(bpf_map_create(type, "kheat_scripts", key_size, value_size, entries, &options));
  require_script_map(map.get() >= 0);
  return map;
}

// The kernel returns from this only after a grace period, though the walker sees it at once. The
// result is an errno, or 0.
std::future<int> fill_holder(int holder, int map) {
  return std::async(std::launch::async, [holder, map] {
    const std::uint32_t only = 0;
    return -bpf_map_update_elem(holder, &only, &map, BPF_ANY);
  });
}

}  // namespace

struct ScriptMaps::Made {
  script_tables& tables() const { return mapped.as<script_tables>().front(); }

  UniqueFd tables_map =
      make_script_map(BPF_MAP_TYPE_ARRAY, sizeof(script_tables), 1, BPF_F_MMAPABLE);
  UniqueFd ring_map = make_script_map(BPF_MAP_TYPE_RINGBUF, 0, SCRIPT_RING_BYTES, 0);
  MappedArray mapped{tables_map.get(), sizeof(script_tables)};
  std::unique_ptr<ring_buffer, void (*)(ring_buffer*)> ring{nullptr, ring_buffer__free};
  std::vector<script_request> requests;
  std::vector<std::shared_future<int>> fillings;
};

ScriptMaps::ScriptMaps(const BpfMaps& maps, std::function<void(int)> watch,
                       std::function<void()> load_walkers)
    : tables_holder_(maps.fd("script_tables")),
      ring_holder_(maps.fd("script_requests")),
      watch_(std::move(watch)),
      load_walkers_(std::move(load_walkers)) {}

ScriptMaps::~ScriptMaps() = default;

bool ScriptMaps::attach(std::uint64_t key, script_runtime runtime, std::string_view layout) {
  load_walkers_();
  if (!made_) {
    auto made = std::make_unique<Made>();
    const auto take = [](void* requests, void* record, std::size_t /*size*/) {
      static_cast<std::vector<script_request>*>(requests)->push_back(
          *static_cast<script_request*>(record));
      return 0;
    };
    made->ring.reset(ring_buffer__new(made->ring_map.get(), take, &made->requests, nullptr));
    require_script_map(made->ring != nullptr);
    watch_(ring_buffer__epoll_fd(made->ring.get()));
    made->fillings = {fill_holder(ring_holder_, made->ring_map.get()),
                      fill_holder(tables_holder_, made->tables_map.get())};
    made_ = std::move(made);
  }
  for (const std::shared_future<int>& filling : made_->fillings) {
    if (filling.wait_for(std::chrono::seconds(0)) != std::future_status::ready) continue;
    errno = filling.get();
    require_script_map(errno == 0);
  }

  const std::size_t bucket = SCRIPT_PROCESS_BUCKET(key);
  auto& ways = made_->tables().processes[bucket];
  __u64* const free = std::ranges::find(ways, 0);
  if (free == std::end(ways)) return false;
  auto& words = made_->tables().layouts[bucket * SCRIPT_PROCESS_WAYS + (free - ways)];
  std::ranges::fill(words, 0);
  std::memcpy(words, layout.data(), std::min(layout.size(), sizeof words));
  std::atomic_ref(*free).store(key | runtime);
  return true;
}

void ScriptMaps::detach(std::uint64_t key) {
  if (!made_) return;
  for (__u64& entry : made_->tables().processes[SCRIPT_PROCESS_BUCKET(key)]) {
    if ((entry & ~RUNTIME_MASK) == key) std::atomic_ref(entry).store(0);
  }
}

std::vector<script_request> ScriptMaps::take_requests() {
  if (!made_) return {};
  ring_buffer__consume(made_->ring.get());
  return std::exchange(made_->requests, {});
}

void ScriptMaps::forget(std::uint64_t id) {
  if (!made_) return;
  for (__u32& tag : made_->tables().asked[SCRIPT_ASKED_BUCKET(id)]) {
    __u32 expected = SCRIPT_ASKED_TAG(id);
    std::atomic_ref(tag).compare_exchange_strong(expected, 0);
  }
}

}  // namespace kheat
