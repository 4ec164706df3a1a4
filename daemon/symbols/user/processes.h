#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/base/backoff.h"
#include "daemon/kernel/perf/process_events.h"
#include "daemon/model/bounds.h"
#include "daemon/model/health.h"
#include "daemon/symbols/user/address_space.h"
#include "daemon/symbols/user/jit_symbols.h"
#include "daemon/symbols/user/mapped_files.h"

namespace kheat::user {

// One program image in one process, and what has been asked about it.
struct Process {
  struct Jit {
    // If it is not, an entry may have been replaced by one that is still to be read.
    bool is_up_to_date() const { return !reading && !behind; }

    JitSymbols symbols;
    PerfMapCursor cursor;
    bool reading = false;
    bool behind = false;                  // the file may have more than has been read
    Bound unnamed_by = Bound::jit_other;  // says how to get a map, while there is none
    Backoff guess;
    Backoff retry;
    Backoff reread;  // of a map that is too large to hold
    MonoTime last_used{};
  };

  std::shared_ptr<AddressSpace> space;
  std::uint32_t task = 0;  // a live thread, usually the leader
  std::uint32_t parent_pid = 0;
  MonoTime started{};  // 0 if unknown
  MonoTime last_used{};
  bool leader_exited = false;
  // Until this time it had more mappings than are followed, and those left out have no names.
  MonoTime crowded_until{};
  Backoff listing_pause;  // grows while listings fail, or do not show what is sampled
  int listings_pending = 0;
  std::vector<std::pair<std::uint64_t, MonoTime>> unresolved;  // addresses that await a listing
  std::unique_ptr<Jit> jit;
};

using ProcessPtr = std::shared_ptr<Process>;

// Knows which code each process had mapped, and when. A sample is named after it is taken, when its
// process may have mapped other code, run another program or exited, and its pid may be reused. So
// this class follows the kernel's fork, exec, mmap and exit events, and keeps for each pid its
// recent program images, each with an AddressSpace that answers as of a given time. Where events do
// not tell, as for a process older than the daemon or after lost events, the helper lists
// /proc/PID/maps. Nothing is read about a process until one of its addresses is wanted.
//
// UserStacks owns it, and calls it on the collector's thread. Nothing blocks. An event usually
// costs a hash lookup and an update of one process's mappings. Past the bounds on images and on
// their memory, everything is forgotten, and processes are listed again as they are sampled.
class Processes {
 public:
  // The reader's callbacks refer to this object, so it must not run them after this is gone.
  Processes(FileReader& reader, MappedFiles& files) : reader_(reader), files_(files) {}

  void apply(const ProcessEvent& event);
  // Events are missing, so nothing known before holds after.
  void lose(MonoTime from, MonoTime to, Bound why = Bound::process_records);
  // The space has mappings that were not reported, so from now on its process is listed afresh.
  void start_over(const AddressSpace& space);

  // The image that the pid ran throughout this time; null if that is not known. `started` is when
  // the process started, or 0 if unknown. The reference lasts until the next find(), apply() or
  // trim().
  const ProcessPtr& find(std::uint32_t pid, MonoTime started, MonoTime first, MonoTime last);

  // Asks for what naming this address needs, unless that is known or on its way.
  // Returns its mapping if that is known.
  const CodeMapping* want(const ProcessPtr& process, std::uint64_t address, MonoTime time,
                          MonoTime now);

  // The bound to blame if the process's image, or one of its mappings, is not known at this time.
  std::optional<Bound> why_unknown(std::uint32_t pid, MonoTime time) const;

  // Call before the reader runs its callbacks.
  void advance(MonoTime now) {
    now_ = now;
    files_.advance(now);
  }

  // Nothing before this time will be looked up again. Once per window.
  void trim(MonoTime time);

  void report(Health& health) const;

 private:
  using Images = boost::container::small_vector<ProcessPtr, 2>;  // of one pid, oldest first

  const ProcessPtr& current(Images& images, std::uint32_t pid);
  Process& current(std::uint32_t pid) { return *current(by_pid_[pid], pid); }
  const ProcessPtr& begin_image(Images& images, std::shared_ptr<AddressSpace> space);
  void note_change(std::uint32_t pid);
  void make_room(MonoTime time);
  void on_forked(const ProcessEvent& event, std::uint32_t parent_pid);
  void on_execed(const ProcessEvent& event);
  void on_mapped(const ProcessEvent& event, const Mapped& mapped);
  void request_listing(const ProcessPtr& process, const std::shared_ptr<AddressSpace>& space);
  void on_listed(const ProcessPtr& process, AddressSpace& space, const Reply& reply);
  void want(const ProcessPtr& process, const CodeMapping& mapping, MonoTime now);
  void want_jit(const ProcessPtr& process, MonoTime now);
  void on_perf_map(const ProcessPtr& process, Reply reply);
  bool expire(Process& process, MonoTime time);

  FileReader& reader_;
  MappedFiles& files_;
  boost::unordered_flat_map<std::uint32_t, Images> by_pid_;
  std::size_t images_ = 0;
  std::size_t mapping_bytes_ = 0;  // it only grows, until make_room() counts again
  MonoTime now_{};
  MonoTime swept_{};
  MonoTime complete_since_{};                // no event has been missed since
  std::vector<std::uint32_t> changed_pids_;  // since the last trim
  Bound last_loss_ = Bound::process_records;
  std::size_t jit_bytes_ = 0;
  std::uint64_t listings_ = 0;
  std::uint64_t resets_ = 0;
  std::uint64_t jit_left_out_ = 0;
};

}  // namespace kheat::user
