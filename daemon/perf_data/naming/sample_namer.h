#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/collect/naming/stack_namer.h"
#include "daemon/collect/naming/user_frames.h"
#include "daemon/perf_data/naming/recorded_kernel.h"
#include "daemon/perf_data/naming/recorded_tasks.h"

namespace kheat::perf {

struct NamedSample {
  RowKey key;                // without its CPU
  std::uint64_t bounds = 0;  // a bit for each Bound that hurt it
  bool is_halted = false;    // the CPU was idle
};

// Turns samples into keys of rows, through the namers that the sampler uses. A stack that has been
// met before, in the same mappings, costs one hash of its addresses and one lookup.
class SampleNamer {
 public:
  explicit SampleNamer(const Sources& sources);

  // Any record but a sample, in order of time with the samples.
  void take(const Record& record);
  // `deferred` is the user's part of the call chain, where that has come in a record of its own.
  NamedSample name(const Sample& sample, std::string_view deferred = {});

  // What the keys refer to.
  const Catalog& catalog() { return stacks_->catalog().catalog(); }
  // Whether it has grown as large as that of a recording's block should be.
  bool is_full();
  // The keys so far lose their meaning.
  void start_catalog();

 private:
  // The addresses of the sample in hand, leaf first.
  struct Addresses {
    std::vector<std::uint64_t> kernel, user;
    user_stack_end user_end = USER_STACK_FRAME_POINTERS;
    bool lacks_kernel_callers = false;
    std::optional<Bound> cut_by;
  };

  void split_chain(std::string_view chain, std::vector<std::uint64_t>* part);
  void gather(const Sample& sample, std::string_view deferred, const RecordedProcess& process);
  void gather_from_registers(const Sample& sample, const RecordedProcess& process);
  std::uint64_t hash_of(const Sample& sample, const RecordedProcess& process) const;
  NamedSample name_addresses(const Sample& sample, RecordedProcess& process);
  StackId name_user_frames(const RawStack& stack, RecordedProcess& process, NamedSample& named);
  bool is_whole_in_kernel(const RawStack& stack, std::size_t most_frames) const;

  const Header& header_;
  bool is_native_;
  bool has_link_register_;
  RecordedKernel kernel_;
  RecordedTasks tasks_;
  std::optional<StackNamer> stacks_;
  user::FrameNamer user_frames_;
  Addresses at_;
  boost::unordered_flat_map<std::uint64_t, NamedSample> known_;  // by hash_of()
  // Varies from run to run, so that no file can be built to have two stacks collide.
  std::uint64_t seed_ = ns_of(mono_now());
};

}  // namespace kheat::perf
