#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/output/output.h"
#include "common/unique_fd.h"
#include "kheat/v1/recording.pb.h"

namespace kheat {

// The file that a stream of RecordAnswer goes to. A regular file is valid from the moment that it
// has its name, since each answer's ending is written too and then overwritten, so even `kill -9`
// leaves one to read. An existing file is kept until the first samples come.
class RecordingOutput {
 public:
  // "-" is standard output. Throws Error if the path cannot be written.
  explicit RecordingOutput(std::string path);
  // Ends a stream, or removes a file that it made and put nothing in.
  ~RecordingOutput();
  RecordingOutput(const RecordingOutput&) = delete;
  RecordingOutput& operator=(const RecordingOutput&) = delete;

  void add(const v1::RecordAnswer& answer);
  // Returns once the file is on the disk. Throws Error.
  void finish();

  bool has_samples() const { return has_samples_; }
  std::uint64_t size() const { return offset_ + ending_.size(); }

 private:
  void write_all(std::string_view bytes) const;
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  void append_to_file(std::string_view piece);
  [[noreturn]] void fail() const;

  std::string path_;
  std::optional<OutputFile> regular_;  // nothing for a pipe or a device
  UniqueFd file_;
  bool is_new_ = false;
  bool has_samples_ = false;
  bool finished_ = false;
  std::string unwritten_;
  std::string ending_;
  std::uint64_t offset_ = 0;  // where the ending starts
};

}  // namespace kheat
