#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/time.h"
#include "common/unique_fd.h"
#include "daemon/model/archive.h"
#include "daemon/model/health.h"

namespace kheat {

struct Redating;

// The [history] section of the configuration, and --state-dir.
struct StoreOptions {
  std::string state_dir;  // empty: keep ten minutes, in memory only
  Nanos keep = 7 * kDay;
  std::uint64_t max_bytes = 512'000'000;
};

// The live daemon's windows: history on disk, and in memory whatever the disk does not have, for
// up to ten minutes.
class Store : public Archive {
 public:
  // Any thread. Never waits for the disk. Scans see the window as soon as this returns. Returns
  // the window as it is kept, with its events.
  virtual WindowPtr append(Window window) = 0;

  // Waits until all that was appended is in the database and rolled up, or that has failed. Throws
  // Error if the disk takes minutes over it.
  virtual void flush() = 0;

  // Applies `keep` and `max_bytes`. A lower one deletes nothing for a day, as report() then says.
  virtual void reconfigure(const StoreOptions& options) = 0;

  // Each move of history to earlier times since the store was opened, oldest first. Whoever keeps
  // a place in history applies them to it. Waits for one that is under way.
  virtual std::vector<Redating> redatings() const = 0;

  virtual void report(Health& health) const = 0;
};

// Throws Error if another daemon has the directory. Destroying the store writes what is pending.
// `clock` is what the wall clock reads. From then on, the store takes its time from the windows.
std::unique_ptr<Store> open_store(const StoreOptions& options, WallTime clock = wall_now());

// Throws Error for a file that is cut, corrupt, foreign or newer; with `salvage`, reads its whole
// blocks instead.
std::unique_ptr<Archive> open_recordings(const std::vector<std::string>& paths, bool salvage);

struct RecordingSource {
  std::string path;
  UniqueFd file;     // if there is one, it is read, and the path is only what messages call it
  std::string host;  // if not empty, the host that it is of, whatever it says itself
};
std::unique_ptr<Archive> open_recording_files(std::vector<RecordingSource> sources, bool salvage);

}  // namespace kheat
