#include "common/recording_argument.h"

#include <unistd.h>

#include "common/text.h"

namespace kheat {

RecordingArgument parse_recording_argument(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0 || text.find('/') < equals ||
      access(text.c_str(), F_OK) == 0) {
    return {.path = text};
  }
  const std::string path = text.substr(equals + 1);
  return {valid_utf8(text.substr(0, equals)), path == "-" ? "/dev/stdin" : path};
}

}  // namespace kheat
