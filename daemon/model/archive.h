#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/model/window.h"

namespace kheat {

// The offset of a frame for which history has kept the function, but not the place in it.
inline constexpr std::uint64_t kAnyOffset = UINT64_MAX;

// What a query will look at. The less it needs, the coarser the data that may answer a long range.
// A query that needs `samples`, but no threads, CPUs, pids, processes or functions, may be answered
// from summaries (see PackedBlock::summary), which hold CPU time and no other measure.
struct Needs {
  bool threads = false;   // thread ids and names
  bool cpus = false;      // the CPU of each row
  bool pids = false;      // process ids
  bool processes = true;  // process names and cgroups
  bool functions = true;  // false: of each stack, only its leaf function and its images_on_stack
  bool samples = true;    // false: no rows of CPU time, only the other measures' tables
  bool tables = false;    // the other measures' tables, beside the rows of CPU time
  bool leaves = false;    // it ranks the last function of each stack, or that function's module
  bool rough = false;     // it is a side question, for which roll-ups will do sooner
  bool several_events = false;   // it shows the filter's other events too
  std::uint32_t grouped_by = 0;  // the MeasureDimensions that its answer is split by
  // Windows no longer than this are wanted, where kept; 0: any. With `rough`, the longest such.
  Nanos step{};
};

// How fine the data behind a scan is, at its coarsest.
struct Resolution {
  Nanos window = kSecond;
  bool threads = true;
  bool cpus = true;
  bool pids = true;
};

class Archive;

// One host's part of an archive. No other host there has its name.
struct HostArchive {
  std::string name;
  const Archive* archive = nullptr;
};

// Windows to ask questions of: the live daemon's memory and history, or recordings.
// Any thread, several at once.
class Archive {
 public:
  // Returns false to stop the scan.
  using Visit = std::function<bool(const WindowPtr&)>;

  virtual ~Archive() = default;

  // From the start of the oldest window to the end of the newest. Nothing if there is none yet.
  virtual std::optional<TimeRange> extent() const = 0;

  // What a scan of this range can give. Rows lack each dimension that is false in the result.
  virtual Resolution resolution(TimeRange range) const = 0;

  // Visits, oldest first and without overlap, the windows whose middle lies in the range.
  // Neighbours often share a catalog, so work done per catalog is worth keeping between visits.
  virtual void scan(TimeRange range, const Needs& needs, const Visit& visit) const = 0;

  // Oldest first, with the gaps that reach into the range. If there are too many, only the newest.
  virtual std::vector<Event> events(TimeRange range) const = 0;

  virtual std::optional<std::string> blob(BlobId id) const = 0;

  // The bound that deleted history from the start of this range, if one did.
  virtual std::optional<Bound> cut_short_by(TimeRange /*range*/) const { return std::nullopt; }

  // The time that windows carry (their stamp) for a reading of the wall clock. The two differ only
  // for a while after the clock is set back, since stamps never go back.
  virtual WallTime stamp_for(WallTime clock) const { return clock; }

  // Recordings only: what was in the kernel when the last one was saved, and where that was
  // ("host", "kernel", "version").
  virtual std::vector<LoadedImage> loaded_images() const { return {}; }
  virtual std::map<std::string, std::string> origin() const { return {}; }
  // Recordings only: one of the files alone, counting from 0. Null if there is no such file.
  virtual const Archive* recording(std::size_t /*number*/) const { return nullptr; }
  // Recordings of several hosts only: each host alone, in order of name. The archive as a whole
  // then has no one timeline, so its scan() and events() throw an Error that names the hosts.
  virtual std::vector<HostArchive> hosts() const { return {}; }
};

}  // namespace kheat
