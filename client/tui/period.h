#pragma once

#include <optional>
#include <string_view>

#include "common/time.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// The stretch of time that the terminal view shows, and the keys' ways to move it. It either
// follows the newest data or stands still.
class Period {
 public:
  // `start` is the range from the command line. A recording starts out whole.
  Period(const v1::Range& start, bool recorded);

  v1::Range range() const;
  bool live() const { return !recorded_ && !until_; }
  bool recorded() const { return recorded_; }

  // What there is to move through, and what the last answer covered.
  void set_extent(WallTime oldest, WallTime newest);
  // True if that has moved the range, which is then to be asked about again.
  bool set_shown(const v1::Coverage& coverage);

  // Starts the range at a time as --since takes it, or shows a stretch as --before takes it. Throws
  // Error, and stays where it is, if the text is neither or lies outside the data.
  void go_to(std::string_view text, WallTime now);

  void toggle_pause();
  void earlier();
  void later();
  void longer();
  void shorter();

 private:
  Nanos length() const;
  void end_at(WallTime until);
  void show(WallTime from, Nanos span, WallTime end_of_data);

  bool recorded_;
  std::optional<WallTime> since_;  // only until the first move
  std::optional<WallTime> until_;
  std::optional<Nanos> length_;  // none: from `since_`, or all of a recording
  WallTime oldest_{};
  WallTime newest_{};
  WallTime shown_to_{};
  std::optional<WallTime> sought_;  // by go_to(), until an answer about it has come
};

}  // namespace kheat
