#include "client/output/recording_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "client/output/output.h"
#include "common/error.h"

namespace kheat {

RecordingOutput::RecordingOutput(std::string path) : path_(std::move(path)) {
  if (path_ == "-") {
    path_ = "standard output";
    file_.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else {
    file_.reset(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    created_ = static_cast<bool>(file_);
    if (!created_ && errno == EEXIST) {
      file_.reset(::open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    }
    struct stat status {};
    rewinds_ = file_ && ::fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode);
  }
  if (!file_) fail();
  if (::isatty(file_.get()) != 0) {
    throw UsageError("a recording is not for a terminal", "", "name a file with -o, or use a pipe");
  }
}

RecordingOutput::~RecordingOutput() {
  if (!started_ && created_) ::unlink(path_.c_str());
  if (started_ && !finished_ && !rewinds_) {
    write_fully(file_.get(), ending_);
  }
}

void RecordingOutput::fail() const {
  const int code = errno;
  throw Error("cannot write " + path_, errno_text(code));
}

void RecordingOutput::write_all(std::string_view bytes) const {
  if (!write_fully(file_.get(), bytes)) fail();
}

void RecordingOutput::add(const v1::RecordAnswer& answer) {
  unwritten_ += answer.data();
  if (unwritten_.empty() || answer.saved_seconds() <= 0) return;
  if (!std::exchange(started_, true) && rewinds_ && ::ftruncate(file_.get(), 0) != 0) fail();
  write_piece(answer.ending());
  offset_ += std::exchange(unwritten_, {}).size();
  ending_ = answer.ending();
}

void RecordingOutput::write_piece(const std::string& ending) {
  if (!rewinds_) return write_all(unwritten_);
  const auto end_of_data = static_cast<off_t>(offset_);
  try {
    if (::lseek(file_.get(), end_of_data, SEEK_SET) < 0) fail();
    write_all(unwritten_ + ending);
  } catch (const Error&) {
    // The old ending fits where it was, so a full disk leaves a valid file too.
    started_ = offset_ > 0;
    if (::ftruncate(file_.get(), static_cast<off_t>(size())) == 0 &&
        ::lseek(file_.get(), end_of_data, SEEK_SET) >= 0) {
      write_all(ending_);
    }
    throw;
  }
}

void RecordingOutput::finish() {
  finished_ = true;
  if (!rewinds_) return write_all(ending_);
  if (::fsync(file_.get()) != 0 && errno != EINVAL) fail();
}

}  // namespace kheat
