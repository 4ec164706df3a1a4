#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "daemon/kernel/bpf/bpf_maps.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/health.h"

namespace kheat {

struct SamplerSetup {
  unsigned cpus = 0;       // not used
  std::uint32_t rows = 0;  // per CPU and generation
  bool scoped = false;
  bool read_preempt_count = true;
  std::function<void(const BpfMaps&)> configure;  // called before the object is loaded
};

// One CPU's counts for a generation of the tables.
struct DrainedCpu {
  RawCpu raw;
  std::uint64_t all_samples = 0;  // also those outside the scope
  std::uint64_t all_period = 0;
  double stacks_filled = 0;  // the share of its table of stacks that was used
  bool maskable = false;  // some sample is known to have come in an ordinary interrupt, not an NMI
};

// The loaded BPF sampler and its tables. It has tables for the CPUs that are online at the start.
// A map cannot grow, so CPUs that come later get another copy of the program, with tables of its
// own. Collector thread only.
class SamplerProgram {
 public:
  // Throws Error.
  explicit SamplerProgram(const SamplerSetup& setup);
  ~SamplerProgram();

  // The program to attach to a CPU's event. It may have to be loaded first, which takes as long as
  // the kernel's verifier does. Throws Error.
  int fd_for(unsigned cpu);
  BpfMaps maps() const;

  // For a process tree, the sampler walks native frames only until this is called. It starts a
  // thread that loads the rest, in about 0.1 s. A later call throws Error if that has failed.
  void load_runtime_walkers();

  // Whether samples with equal kernel stacks may share a row. A row of one sample has an exact
  // time, so it can be named however quickly the kernel reuses an address.
  void merge_kernel_samples(bool merge);

  // Sends new samples to the other generation.
  void flip();
  // Moves one CPU's rows out of the generation that flip() left, without a system call. Any
  // sample that was under way on that CPU must have finished.
  DrainedCpu drain(unsigned cpu, RawWindow& window);

  void add_to_scope(std::uint32_t pid) const;
  std::vector<std::uint32_t> scope() const;

  // How long the program has run, as of the last drain.
  Nanos own_time() const;
  void report(Health& health) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace kheat
