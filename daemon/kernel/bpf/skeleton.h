#pragma once

#include <bpf/libbpf.h>

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/kernel/bpf/bpf_maps.h"
#include "daemon/kernel/bpf/used_types.h"

// Opening, loading and attaching bpftool's skeletons. Each step throws Error, in which `job`
// says what the object is for: "watch modules".
namespace kheat {

struct SkeletonDeleter {
  template <typename Generated>
  void operator()(Generated* skeleton) const {
    Generated::destroy(skeleton);
  }

  // The file from which libbpf will read the kernel's types, until the object is loaded.
  mutable UniqueFd kernel_types;
};

// Owns a BPF object with its maps, programs and links.
template <typename Generated>
using Skeleton = std::unique_ptr<Generated, SkeletonDeleter>;

// Whether an object reads any of the kernel's structures.
enum class KernelTypes { used, unused };

// `types_path` may be empty, and must outlive the options.
bpf_object_open_opts open_options(const std::string& types_path);
Error bpf_failure(std::string_view job, int code);

template <typename Generated>
Skeleton<Generated> open_skeleton(std::string_view job, KernelTypes types = KernelTypes::used) {
  UniqueFd file = types == KernelTypes::used ? memory_file() : UniqueFd();
  const std::string path = file ? "/proc/self/fd/" + std::to_string(file.get()) : "";
  const bpf_object_open_opts options = open_options(path);
  Generated* const opened = Generated::open(&options);
  if (opened == nullptr) throw bpf_failure(job, errno);
  return {opened, SkeletonDeleter{std::move(file)}};
}

template <typename Generated>
void load_skeleton(const Skeleton<Generated>& skeleton, std::string_view job) {
  const UniqueFd types = std::move(skeleton.get_deleter().kernel_types);
  if (types) write_used_types(bpf_object__btf(skeleton->obj), types.get());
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
