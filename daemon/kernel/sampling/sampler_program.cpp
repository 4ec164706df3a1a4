#include "daemon/kernel/sampling/sampler_program.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>
#include <utility>

#include "bpf/sampler/sampler.h"
// The skeletons need the types above.
#include "bpf/kallsyms_probe.skel.h"
#include "bpf/plain_sampler.skel.h"
#include "bpf/sampler.skel.h"
#include "daemon/arch/arch.h"
#include "daemon/base/log.h"
#include "daemon/kernel/bpf/cpu_places.h"
#include "daemon/kernel/bpf/skeleton.h"
#include "daemon/kernel/cgroups.h"
#include "daemon/kernel/sampling/table_drain.h"
#include "daemon/kernel/sampling/table_sizes.h"
#include "daemon/kernel/sampling/work_items.h"
#include "daemon/model/recent_problem.h"

namespace kheat {
namespace {

constexpr std::string_view kSamplerJob = "take samples";
constexpr std::uint32_t kMostScopedProcesses = 16384;

static_assert(sizeof(sampler_tally) % 64 == 0 && sizeof(stack_chunk) % 64 == 0);

sampler_settings settings_for(const SamplerSetup& setup) {
  sampler_settings settings{.seed = static_cast<__u64>(ns_of(mono_now())),
                            .rows = setup.rows,
                            .chunks = table_chunks_for(setup.rows),
                            .slots = index_slots_for(setup.rows),
                            .scoped = setup.scoped};
  // With a secret seed nobody can craft two stacks that count as one.
  std::ignore = ::getrandom(&settings.seed, sizeof(settings.seed), GRND_NONBLOCK);
  return settings;
}

// BPF finds preempt_count through kallsyms. Asking first is a hundredth of the cost of a sampler
// that fails to load. True also where the kernel will not say.
bool kallsyms_may_list_variables() {
  constexpr std::string_view kJob = "look into kallsyms";
  try {
    const auto probe = open_skeleton<kallsyms_probe_bpf>(kJob, KernelTypes::unused);
    load_skeleton(probe, kJob);
    return run_once(probe->progs.kheat_probe, {}) != std::uint32_t{ENOENT};
  } catch (const Error&) {
    return true;
  }
}

// One loaded copy of the sampler, with tables for some of the CPUs.
struct SamplerCopy {
  CpuPlaces places;
  std::shared_ptr<void> skeleton;  // of either build
  bpf_object* object = nullptr;
  int program = -1;
  const __u64* scope_overflows = nullptr;
  MappedArray tallies, rows, chunks;
};

// Gives an object that is yet to be loaded all the maps of `first` that do not belong to a CPU.
void share_common_maps(bpf_object* object, const BpfMaps& first) {
  constexpr std::array<std::string_view, 4> kTables{"tallies", "rows", "chunks", "slots"};
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object) {
    const char* name = bpf_map__name(map);
    if (bpf_map__is_internal(map) || is_by_place(name)) continue;
    if (std::ranges::find(kTables, name) == kTables.end()) share_map(map, first.fd(name));
  }
}

// Only kheat_sample is set to load.
template <typename Generated>
Skeleton<Generated> open_sampler(const sampler_settings& settings) {
  auto skeleton = open_skeleton<Generated>(kSamplerJob);
  skeleton->rodata->settings = settings;
  skeleton->rodata->cgroup_v1_hierarchy = CgroupHierarchies::of_this_host().v1_number();
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton->obj) {
    bpf_program__set_autoload(program, program == skeleton->progs.kheat_sample);
  }
  return skeleton;
}

void dispatch_to(const bpf_program* sampler, const BpfMaps& maps) {
  const std::uint32_t only = 0;
  const int fd = bpf_program__fd(sampler);
  if (!maps.update("chosen_sampler", &only, &fd)) throw bpf_failure(kSamplerJob, errno);
}

// Loads the sampler that has the runtimes' walkers, on all the maps of one that lacks them, and has
// it take over. Returns its skeleton.
template <typename Generated>
std::shared_ptr<void> load_with_runtimes(const sampler_settings& settings, BpfMaps native) {
  auto skeleton = open_sampler<Generated>(settings);
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, skeleton->obj) {
    if (!bpf_map__is_internal(map)) share_map(map, native.fd(bpf_map__name(map)));
  }
  load_skeleton(skeleton, kSamplerJob);
  dispatch_to(skeleton->progs.kheat_sample, native);
  return skeleton;
}

// `configure` prepares the maps that do not belong to a CPU. The first copy for a process tree
// follows its forks, and starts without the runtimes' walkers. A whole host nearly always has some
// runtime, so leaving them out there would only have the sampler verified twice.
template <typename Generated>
SamplerCopy load_sampler(const CpuPlaces& places, const sampler_settings& settings,
                         bool is_first_for_tree,
                         const std::function<void(bpf_object*)>& configure) {
  auto skeleton = open_sampler<Generated>(settings);
  const auto& programs = skeleton->progs;
  const BpfMaps maps(skeleton->obj);
  const std::uint32_t parts = 2 * places.size();
  maps.resize("tallies", parts);
  maps.resize("rows", parts * settings.rows);
  maps.resize("chunks", parts * settings.chunks);
  maps.resize("slots", places.size() * settings.slots);
  places.size_maps(skeleton->obj, false);
  bpf_program__set_autoload(programs.kheat_sample, !is_first_for_tree);
  for (bpf_program* program :
       {programs.kheat_native, programs.kheat_dispatch, programs.kheat_fork, programs.kheat_free}) {
    bpf_program__set_autoload(program, is_first_for_tree);
  }
  configure(skeleton->obj);
  load_skeleton(skeleton, kSamplerJob);
  places.publish(skeleton->obj);
  attach_skeleton(skeleton, kSamplerJob);
  if (is_first_for_tree) dispatch_to(programs.kheat_native, maps);

  SamplerCopy copy{.places = places,
                   .object = skeleton->obj,
                   .program = bpf_program__fd(is_first_for_tree ? programs.kheat_dispatch
                                                                : programs.kheat_sample),
                   .scope_overflows = &skeleton->bss->scope_overflows,
                   .tallies = {maps.fd("tallies"), parts * sizeof(sampler_tally)},
                   .rows = {maps.fd("rows"), sizeof(sample_row) * parts * settings.rows},
                   .chunks = {maps.fd("chunks"), sizeof(stack_chunk) * parts * settings.chunks}};
  copy.skeleton = std::move(skeleton);
  return copy;
}

}  // namespace

struct SamplerProgram::Loaded {
  sampler_settings settings{};
  std::vector<SamplerCopy> copies;  // the first owns the maps that all share
  FeatureState preempt_count{"preempt_count", true};
  MappedArray control;
  WorkItems work_items;
  std::uint64_t map_bytes = 0;
  std::uint64_t bpf_ns = 0;
  std::uint64_t turned_away = 0;
  RecentProblem scope_full{10 * kMinute};
  // Last, so that its thread has ended before the maps go.
  std::shared_future<std::shared_ptr<void>> with_runtimes;

  sampler_control& block() const { return control.as<sampler_control>().front(); }
  std::uint64_t scope_overflows() const { return *copies.front().scope_overflows; }

  void add_copy(const CpuPlaces& places, const std::function<void(bpf_object*)>& configure) {
    const auto load =
        preempt_count.on ? load_sampler<sampler_bpf> : load_sampler<plain_sampler_bpf>;
    copies.push_back(load(places, settings, settings.scoped != 0 && copies.empty(), configure));
  }

  // The copy that serves a CPU, or null, and the CPU's place in it.
  std::pair<const SamplerCopy*, std::size_t> find(unsigned cpu) const {
    for (const SamplerCopy& copy : copies) {
      if (const auto place = copy.places.place_of(cpu)) return {&copy, *place};
    }
    return {nullptr, 0};
  }
};

SamplerProgram::SamplerProgram(const SamplerSetup& setup) : loaded_(std::make_unique<Loaded>()) {
  Loaded& self = *loaded_;
  self.settings = settings_for(setup);
  const CpuPlaces places = CpuPlaces::of_online_cpus();
  const auto configure = [&](bpf_object* object) {
    if (setup.scoped) BpfMaps(object).resize("scope", kMostScopedProcesses);
    if (setup.configure) setup.configure(BpfMaps(object));
  };
  if (setup.read_preempt_count &&
      (!arch::kPreemptCountIsVariable || kallsyms_may_list_variables())) {
    try {
      self.add_copy(places, configure);
    } catch (const Error& error) {
      log::debug("{}: {}", error.what(), error.cause());
    }
  }
  if (self.copies.empty()) {
    self.preempt_count = {"preempt_count", false,
                          "BPF cannot read it here, so interrupts are told from the stack",
                          "none is needed; CONFIG_KALLSYMS_ALL makes idle samples cheaper"};
    self.add_copy(places, configure);
  }

  self.control = {maps().fd("control"), sizeof(sampler_control)};
  self.block().epoch = 1;
  self.map_bytes = maps().bytes();
}

SamplerProgram::~SamplerProgram() = default;

int SamplerProgram::fd_for(unsigned cpu) {
  Loaded& self = *loaded_;
  if (const SamplerCopy* copy = self.find(cpu).first) return copy->program;
  std::vector<unsigned> placed;
  for (const SamplerCopy& copy : self.copies) {
    placed.insert(placed.end(), copy.places.cpus().begin(), copy.places.cpus().end());
  }
  const CpuPlaces places = CpuPlaces::after(placed, cpu, self.copies.front().places.possible());
  self.add_copy(places, [&](bpf_object* object) { share_common_maps(object, maps()); });
  self.map_bytes += places.size() * sampler_bytes_per_cpu(self.settings.rows);
  return self.copies.back().program;
}

BpfMaps SamplerProgram::maps() const { return BpfMaps(loaded_->copies.front().object); }

void SamplerProgram::load_runtime_walkers() {
  Loaded& self = *loaded_;
  if (self.settings.scoped == 0) return;
  if (!self.with_runtimes.valid()) {
    const auto load = self.preempt_count.on ? load_with_runtimes<sampler_bpf>
                                            : load_with_runtimes<plain_sampler_bpf>;
    self.with_runtimes = std::async(std::launch::async, load, self.settings, maps());
    return;
  }
  if (self.with_runtimes.wait_for(0s) != std::future_status::ready) return;
  // A failure is thrown once, and the next call tries again.
  const auto done = std::exchange(self.with_runtimes, {});
  done.get();
  self.with_runtimes = done;
}

void SamplerProgram::merge_kernel_samples(bool merge) {
  std::atomic_ref(loaded_->block().merge_kernel).store(merge ? 1 : 0);
}

void SamplerProgram::flip() {
  if (const std::uint64_t count = loaded_->scope_overflows(); count != loaded_->turned_away) {
    loaded_->turned_away = count;
    loaded_->scope_full.note(
        "The recorded tree has more than 16,384 processes, and the newest are not sampled. Record "
        "without --pid.",
        mono_now());
  }
  const std::atomic_ref epoch(loaded_->block().epoch);
  const std::uint32_t next = epoch.load() + 1;
  epoch.store(next == 0 ? 2 : next);
}

DrainedCpu SamplerProgram::drain(unsigned cpu, RawWindow& window) {
  Loaded& self = *loaded_;
  const auto [tables, place] = self.find(cpu);
  if (tables == nullptr) return drain_tables(cpu, {}, window);
  const std::size_t part = 2 * place + (~self.block().epoch & 1U);
  sampler_tally& tally = tables->tallies.as<sampler_tally>()[part];
  self.bpf_ns += tally.own_ns;
  const std::size_t frames = std::size_t{self.settings.chunks} * CHUNK_FRAMES;
  if (window.rows.capacity() == 0) {
    reserve_rows(tables->tallies.as<sampler_tally>(), part % 2, window);
  }
  const std::size_t first_row = window.rows.size();
  const DrainedCpu drained = drain_tables(
      cpu,
      {&tally, tables->rows.as<sample_row>().subspan(part * self.settings.rows, self.settings.rows),
       tables->chunks.as<std::uint64_t>().subspan(part * frames, frames)},
      window);
  for (const RawRow& row : std::span(window.rows).subspan(first_row)) {
    if (row.thread.queue[0] == 0) continue;
    self.work_items.learn(text_of(row.thread.queue), self.block().work_layouts);
  }
  return drained;
}

void SamplerProgram::add_to_scope(std::uint32_t pid) const {
  const std::uint64_t started_before_the_daemon = 0;
  bpf_map_update_elem(maps().fd("scope"), &pid, &started_before_the_daemon, BPF_NOEXIST);
}

std::vector<std::uint32_t> SamplerProgram::scope() const {
  const int map = maps().fd("scope");
  std::vector<std::uint32_t> pids;
  // A key that goes meanwhile restarts the walk, hence the bound.
  for (std::uint32_t pid = 0;
       pids.size() < 4 * std::size_t{kMostScopedProcesses} &&
       bpf_map_get_next_key(map, pids.empty() ? nullptr : &pids.back(), &pid) == 0;) {
    pids.push_back(pid);
  }
  return pids;
}

Nanos SamplerProgram::own_time() const { return Nanos(loaded_->bpf_ns); }

void SamplerProgram::report(Health& health) const {
  health.features.push_back(loaded_->preempt_count);
  health.counters["sampler.table_rows"] = loaded_->settings.rows;
  health.counters["sampler.map_bytes"] = loaded_->map_bytes;
  health.counters["sampler.bpf_ns"] = loaded_->bpf_ns;
  if (loaded_->settings.scoped != 0) {
    health.counters["sampler.processes_turned_away"] = loaded_->scope_overflows();
    loaded_->scope_full.report(health, mono_now());
  }
  const auto& with_runtimes = loaded_->with_runtimes;
  try {
    if (with_runtimes.valid() && with_runtimes.wait_for(0s) == std::future_status::ready) {
      with_runtimes.get();
    }
  } catch (const std::exception& error) {
    health.problems.push_back(
        fmt::format("Stacks lack the frames of scripts, because their BPF code did not load: {}. "
                    "Restart kheatd.",
                    error.what()));
  }
}

}  // namespace kheat
