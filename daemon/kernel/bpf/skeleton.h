#pragma once

#include <bpf/libbpf.h>

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "common/error.h"
#include "daemon/kernel/bpf/bpf_maps.h"

// Opening, loading and attaching bpftool's skeletons. Each step throws Error, in which `job`
// says what the object is for: "watch modules".
namespace kheat {

struct SkeletonDeleter {
  template <typename Generated>
  void operator()(Generated* skeleton) const {
    Generated::destroy(skeleton);
  }
};

// Owns a BPF object with its maps, programs and links.
template <typename Generated>
using Skeleton = std::unique_ptr<Generated, SkeletonDeleter>;

// Where libbpf looks for kernel types. Searching modules is slow and takes CAP_SYS_ADMIN.
enum class TypesIn { vmlinux, vmlinux_and_modules };

bpf_object_open_opts open_options(TypesIn types);
Error bpf_failure(std::string_view job, int code);

template <typename Generated>
Skeleton<Generated> open_skeleton(std::string_view job, TypesIn types = TypesIn::vmlinux) {
  const bpf_object_open_opts options = open_options(types);
  Skeleton<Generated> skeleton(Generated::open(&options));
  if (!skeleton) throw bpf_failure(job, errno);
  return skeleton;
}

template <typename Generated>
void load_skeleton(const Skeleton<Generated>& skeleton, std::string_view job) {
  if (const int failure = Generated::load(skeleton.get())) throw bpf_failure(job, -failure);
}

template <typename Generated>
void attach_skeleton(const Skeleton<Generated>& skeleton, std::string_view job) {
  if (const int failure = Generated::attach(skeleton.get())) throw bpf_failure(job, -failure);
}

// Makes an object that is yet to be loaded use another object's map.
void share_map(bpf_map* map, int fd);
// The same for each map whose name `owner` has too, but for variables and those that belong to
// CPUs.
void share_maps_by_name(bpf_object* object, const BpfMaps& owner);

// How often the kernel has skipped one of the object's programs, as it does with a program that is
// already under way on the CPU. Where tracepoint programs can be preempted, any task can cause it.
std::uint64_t times_skipped(const bpf_object* object);

// Runs a raw tracepoint or syscall program once, on this thread, and gives what it returns.
std::optional<std::uint32_t> run_once(const bpf_program* program,
                                      std::initializer_list<std::uint64_t> arguments);

}  // namespace kheat
