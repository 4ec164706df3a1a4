#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "daemon/kernel/bpf/skeleton.h"
#include "daemon/kernel/cgroups.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/tracing/listing.h"
#include "daemon/kernel/tracing/trace_programs.h"
#include "daemon/kernel/tracing/trace_support.h"

namespace kheat {

struct LinkCloser {
  void operator()(bpf_link* link) const { bpf_link__destroy(link); }
};
using OwnedLink = std::unique_ptr<bpf_link, LinkCloser>;

inline constexpr std::uint32_t kLeastRoomForThreads = 8192;

std::uint32_t threads_on_host();

// A BPF object that writes the table of bpf/tracers/trace_table.h, with its links.
template <typename Generated>
class AttachedTracer : public TraceProgram {
 public:
  AttachedTracer(std::string_view job, std::optional<int> scope, unsigned lanes, std::size_t bytes)
      : job_(job),
        places_(CpuPlaces::of_online_cpus()),
        settings_(trace_table_settings_for(places_.size(), lanes, bytes)),
        skeleton_(open_skeleton<Generated>(job)) {
    if (const auto& refusal = kernels_refusal_to_trace()) throw Error(*refusal);
    settings_.scoped = scope ? 1 : 0;
    skeleton_->rodata->settings = settings_;
    skeleton_->rodata->cgroup_v1_hierarchy = CgroupHierarchies::of_this_host().v1_number();
    if (scope) share_map(skeleton_->maps.scope, *scope);
    bpf_map__set_value_size(skeleton_->maps.parts, settings_.words * sizeof(std::uint64_t));
    bpf_map__set_max_entries(skeleton_->maps.parts, places_.size() * lanes * 2);
    bpf_map__set_max_entries(skeleton_->maps.lanes, places_.possible() * TRACE_TABLE_LANES);
    places_.size_maps(skeleton_->obj, true);
  }

  Generated& object() { return *skeleton_; }
  const CpuPlaces& places() const { return places_; }

  // For twice the threads that there are now.
  void make_room_for_threads(bpf_map* map) {
    room_for_threads_ = std::max(kLeastRoomForThreads, 2 * threads_on_host());
    bpf_map__set_max_entries(map, *room_for_threads_);
  }

  bool is_outgrown() const override {
    if (room_for_threads_ && threads_on_host() > *room_for_threads_ / 4 * 3) return true;
    return places_.size() < places_.possible() &&
           !std::ranges::includes(places_.cpus(), online_cpus(""));
  }

  void load() {
    load_skeleton(skeleton_, job_);
    places_.publish(skeleton_->obj);
    tables_.emplace(BpfMaps(skeleton_->obj), settings_, places_, control());
  }

  // For a tracer with a budget: see bpf/tracers/budget.bpf.h.
  void follow_code_of(const BpfMaps& sampler) {
    share_map(skeleton_->maps.sampling, sampler.fd("control"));
  }

  void keep(bpf_link* link) {
    if (link == nullptr) throw bpf_failure(job_, errno);
    links_.emplace_back(link);
  }

  void attach(const bpf_program* program) { keep(bpf_program__attach(program)); }

  void attach(const bpf_program* program, std::string_view tracepoint) {
    keep(bpf_program__attach_raw_tracepoint(program, std::string(tracepoint).c_str()));
  }

  // False if this kernel has no such tracepoint.
  bool attach_if_there(const bpf_program* program, std::string_view tracepoint) {
    bpf_link* link = bpf_program__attach_raw_tracepoint(program, std::string(tracepoint).c_str());
    if (link == nullptr && errno == ENOENT) return false;
    keep(link);
    return true;
  }

  void attach_iterator(const bpf_program* program) {
    attach(program);
    iterator_ = links_.back().get();
  }

  // For programs that cannot tell by themselves that the kernel has skipped one of them.
  void count_skips_as_lost() { skipped_ = 0; }

  void start() {
    tables_->start();
    if (iterator_ != nullptr) read_listing(iterator_, opening_);
  }

  TraceDrain drain() override {
    TraceDrain drained = tables_->drain();
    if (iterator_ != nullptr && !read_listing(iterator_, drained.listing)) {
      // The number of missing entries is unknown. One loss is counted, so that the answer shows as
      // incomplete.
      ++drained.lost;
    }
    if (skipped_) {
      const std::uint64_t skipped = std::max(*skipped_, times_skipped(skeleton_->obj));
      drained.lost += skipped - std::exchange(*skipped_, skipped);
    }
    drained.opening = std::exchange(opening_, {});
    return drained;
  }

  void set_threshold(Nanos threshold) override {
    std::atomic_ref(control().threshold).store(static_cast<std::uint64_t>(threshold.count()));
  }

 private:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is volatile for BPF's compiler
  trace_table_control& control() {
    return const_cast<trace_table_control&>(skeleton_->bss->control);
  }

  std::string job_;
  CpuPlaces places_;
  trace_table_settings settings_;
  Skeleton<Generated> skeleton_;
  std::optional<TraceTables> tables_;
  std::vector<OwnedLink> links_;
  const bpf_link* iterator_ = nullptr;
  std::vector<std::uint64_t> opening_;
  std::optional<std::uint32_t> room_for_threads_;
  std::optional<std::uint64_t> skipped_;
};

}  // namespace kheat
