#pragma once

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>

#include <exception>
#include <string>

#include "common/error.h"

namespace kheat {

// Writes protobuf messages into a string, gzipped.
class GzipFile {
 public:
  explicit GzipFile(std::string& file) : output_(file), gzip_(&output_) {}

  void write(const google::protobuf::MessageLite& message) {
    output_.check(message.SerializeToZeroCopyStream(&gzip_));
    plain_bytes_ += static_cast<std::size_t>(message.GetCachedSize());
  }

  // Returns the size before compression.
  std::size_t close() {
    output_.check(gzip_.Close());
    return plain_bytes_;
  }

 private:
  // GzipOutputStream writes in its destructor, where running out of memory would end the program.
  // So this reports a plain failure to it, and keeps the exception for later.
  class Output final : public google::protobuf::io::ZeroCopyOutputStream {
   public:
    explicit Output(std::string& file) : file_(&file) {}

    bool Next(void** data, int* size) override {
      try {
        return !failure_ && file_.Next(data, size);
      } catch (...) {
        failure_ = std::current_exception();
        return false;
      }
    }
    void BackUp(int count) override { file_.BackUp(count); }
    std::int64_t ByteCount() const override { return file_.ByteCount(); }

    void check(bool written) const {
      if (failure_) std::rethrow_exception(failure_);
      if (!written) throw Error("cannot compress the profile");
    }

   private:
    google::protobuf::io::StringOutputStream file_;
    std::exception_ptr failure_;
  };

  Output output_;
  google::protobuf::io::GzipOutputStream gzip_;
  std::size_t plain_bytes_ = 0;
};

}  // namespace kheat
