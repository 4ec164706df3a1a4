#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

struct bpf_object;

namespace kheat {

// The CPUs that one BPF object has memory for: see bpf/common/places.bpf.h. Methods throw Error.
class CpuPlaces {
 public:
  // `cpus` is in rising order, and each is less than `possible`.
  CpuPlaces(std::vector<unsigned> cpus, unsigned possible)
      : cpus_(std::move(cpus)), possible_(possible) {}

  static CpuPlaces of_online_cpus();

  // For `cpu`, which is not among `placed`, and for the CPUs that are likely to come after it: as
  // many as there are already, so that a machine that grows needs few objects.
  static CpuPlaces after(const std::vector<unsigned>& placed, unsigned cpu, unsigned possible);

  const std::vector<unsigned>& cpus() const { return cpus_; }
  std::uint32_t size() const { return static_cast<std::uint32_t>(cpus_.size()); }
  unsigned possible() const { return possible_; }
  std::optional<std::uint32_t> place_of(unsigned cpu) const;

  // Before the object is loaded. With `for_others`, the CPUs without a place share one more entry
  // of each CPU_ARRAY.
  void size_maps(bpf_object* object, bool for_others) const;
  // After it is loaded, and before its programs run.
  void publish(bpf_object* object) const;

 private:
  std::vector<unsigned> cpus_;
  unsigned possible_;
};

// Whether a map of this name is `places` or a CPU_ARRAY.
bool is_by_place(const char* map_name);

}  // namespace kheat
