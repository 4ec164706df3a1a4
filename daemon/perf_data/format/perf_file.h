#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/time.h"
#include "common/unique_fd.h"
#include "daemon/perf_data/format/header.h"
#include "daemon/perf_data/format/record_stream.h"

namespace kheat::perf {

// Whether the path is perf's to judge by its first bytes: a file, or the folder that perf record
// makes with --threads or --kcore. It reads nothing from a pipe, and says no.
bool is_perf_data(const std::string& path);

// Copies all that comes through a pipe to a temporary file without a name, since records are read
// twice. None if the path is no pipe. Throws Error.
UniqueFd save_pipe(const std::string& path);

// An open perf.data, with its header read and its records located.
class PerfFile {
 public:
  // Throws Malformed for a file that is cut, corrupt or foreign. With `salvage`, it takes what is
  // there of one that is cut or unfinished.
  PerfFile(const std::string& path, bool salvage);

  Header& header() { return header_; }
  const Header& header() const { return header_; }
  const std::vector<DataSection>& sections() const { return sections_; }
  // When perf last wrote to it, or later if it is a copy.
  WallTime modified() const { return modified_; }
  // Where perf record --kcore has saved the kernel's lists. Empty if it has not.
  const std::string& kernel_folder() const { return kernel_folder_; }

  // Throws Malformed, unless the file is being salvaged.
  void complain(const std::string& cause);
  // The first thing that was wrong with a salvaged file.
  const std::optional<std::string>& damage() const { return damage_; }

 private:
  struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  DataSection open_part(const std::string& path);
  std::string bytes_of(Extent extent) const;
  void read_header();
  void read_events(Extent table, std::uint64_t entry_size);
  void read_features(std::uint64_t present, std::uint64_t table);
  void open_data_files(const std::string& folder);

  bool salvage_;
  std::vector<UniqueFd> files_;
  DataSection whole_;  // of the file that has the header
  Header header_;
  std::vector<DataSection> sections_;
  WallTime modified_{};
  std::string kernel_folder_;
  std::optional<std::string> damage_;
};

// It is damaged, and --salvage would read a part of it.
class Salvageable : public Malformed {
 public:
  using Malformed::Malformed;
};

}  // namespace kheat::perf
