#pragma once

#include <string>

namespace kheat {

// A value of --file: PATH, or HOST=PATH to say which host the recording is of.
struct RecordingArgument {
  std::string host;  // empty if the recording is to say
  std::string path;
};

// A text that names a file as it stands is a path, even with "=" in it.
RecordingArgument parse_recording_argument(const std::string& text);

}  // namespace kheat
