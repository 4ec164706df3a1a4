#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/query/engine/filter.h"
#include "daemon/server/call.h"
#include "daemon/store/recording/writer.h"
#include "kheat/v1/recording.pb.h"

namespace kheat {

// Streams a recording to one call, out of an archive. It keeps only its place there and reads on
// when the client has caught up, so a slow client costs no memory and loses nothing. Its methods
// run on the query pool, the copying in Lane::recording, and the call ends when it is destroyed.
class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  using LoadedImages = std::function<std::vector<LoadedImage>()>;

  // Throws UsageError for a filter that is wrong.
  Recorder(Router& router, CallPtr call, std::shared_ptr<const Archive> archive,
           const v1::RecordRequest& request, LoadedImages loaded_images);
  ~Recorder();

  // Sends a recording without windows, unless more has been sent, so that the client has a valid
  // file from the start.
  void begin();
  // Extends the recording to the end of this range. The first call also says where it starts.
  void extend(TimeRange range);
  // Ends the recording once it reaches the end of the last extend().
  void close(const std::string& notice = {});
  // After close(), ends the recording at what has been copied so far. Before it, does nothing.
  void cut_short();

 private:
  void open_writer();
  void follow_redating(TimeRange range);
  void pump_soon();
  void pump();
  bool copy_piece();
  WindowPtr filtered(const WindowPtr& window);
  WindowPtr shifted(const WindowPtr& window) const;
  Inventory inventory() const;
  void send();

  CallPtr call_;
  Router& router_;
  std::shared_ptr<const Archive> archive_;
  LoadedImages loaded_images_;
  Nanos window_;

  std::mutex mutex_;
  RowFilter filter_;
  std::optional<RecordingWriter> writer_;
  TimeRange left_;  // what is still to be copied
  WallTime events_from_{};
  WallTime block_from_{};
  Nanos lead_{};  // how far the file's times are ahead of the archive's
  bool has_range_ = false;
  bool closed_ = false;
  bool waiting_ = false;  // another pump() is on its way
  bool done_ = false;
  v1::RecordAnswer progress_;
};

}  // namespace kheat
