#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/unique_fd.h"
#include "kheat/v1/recording.pb.h"

namespace kheat {

// The file that a stream of RecordAnswer goes to. A regular file is valid after every answer, since
// each one's ending is written too and then overwritten, so even `kill -9` leaves one to read. One
// that was there before is kept until the first samples come.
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

  bool has_samples() const { return started_; }
  std::uint64_t size() const { return offset_ + ending_.size(); }

 private:
  void write_all(std::string_view bytes) const;
  void write_piece(const std::string& ending);
  [[noreturn]] void fail() const;

  std::string path_;
  UniqueFd file_;
  bool created_ = false;
  bool rewinds_ = false;
  bool started_ = false;
  bool finished_ = false;
  std::string unwritten_;
  std::string ending_;
  std::uint64_t offset_ = 0;  // where the ending starts
};

}  // namespace kheat
