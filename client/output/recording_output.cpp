#include "client/output/recording_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/error.h"

namespace kheat {

RecordingOutput::RecordingOutput(std::string path) : path_(std::move(path)) {
  struct stat status {};
  if (path_ == "-") {
    path_ = "standard output";
    file_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (is_new_ = ::lstat(path_.c_str(), &status) != 0 && errno == ENOENT;
             is_new_ || (::stat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode))) {
    regular_.emplace(path_);
    return;
  } else {
    file_.reset(::open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  }
  if (!file_) fail();
  if (::isatty(file_.get()) != 0) {
    throw UsageError("a recording is not for a terminal", "", "name a file with -o, or use a pipe");
  }
}

RecordingOutput::~RecordingOutput() {
  if (!has_samples_ && is_new_ && offset_ > 0) ::unlink(path_.c_str());
  if (has_samples_ && !finished_ && !regular_) write_fully(file_.get(), ending_);
}

void RecordingOutput::fail() const {
  const int code = errno;
  throw Error("cannot write " + path_, errno_text(code));
}

void RecordingOutput::write_all(std::string_view bytes) const {
  if (!write_fully(file_.get(), bytes)) fail();
}

void RecordingOutput::write_at(std::uint64_t offset, std::string_view bytes) const {
  if (::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) < 0) fail();
  write_all(bytes);
}

void RecordingOutput::add(const v1::RecordAnswer& answer) {
  unwritten_ += answer.data();
  const bool has_samples = answer.saved_seconds() > 0;
  if (unwritten_.empty() || (!has_samples && !is_new_)) return;
  if (!regular_) {
    write_all(unwritten_);
  } else if (file_) {
    append_to_file(unwritten_ + answer.ending());
  } else {
    regular_->write(unwritten_ + answer.ending());
    file_.reset(::open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (!file_) fail();
  }
  has_samples_ = has_samples;
  offset_ += std::exchange(unwritten_, {}).size();
  ending_ = answer.ending();
}

// A kill can cut a long write short, so the order matters. The new ending is written first, which
// tells a reader that the bytes after the old ending are unfinished. The few bytes that overwrite
// the old ending are written last.
void RecordingOutput::append_to_file(std::string_view piece) {
  const std::size_t head = std::min(ending_.size(), piece.size());
  const std::size_t tail = std::max(head, piece.size() - head);
  try {
    write_at(offset_ + tail, piece.substr(tail));
    write_at(offset_ + head, piece.substr(head, tail - head));
    write_at(offset_, piece.substr(0, head));
  } catch (const Error&) {
    // The old ending fits where it was, so a full disk leaves a valid file too.
    if (::ftruncate(file_.get(), static_cast<off_t>(size())) == 0) write_at(offset_, ending_);
    throw;
  }
}

void RecordingOutput::finish() {
  finished_ = true;
  if (!regular_) return write_all(ending_);
  if (::fsync(file_.get()) != 0 && errno != EINVAL) fail();
}

}  // namespace kheat
