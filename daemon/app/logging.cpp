#include "daemon/app/logging.h"

#include <google/protobuf/stubs/logging.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "daemon/base/log.h"

namespace kheat {
namespace {

bool stderr_is_the_journal() {
  const char* stream = secure_getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace

void start_logging(const std::string& level) {
  spdlog::sink_ptr sink;
  if (stderr_is_the_journal()) {
    sink = std::make_shared<spdlog::sinks::systemd_sink_mt>();
  } else {
    sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
    sink->set_pattern("%Y-%m-%d %H:%M:%S.%e kheatd %l: %v");
  }
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("kheatd", std::move(sink)));
  spdlog::set_level(spdlog::level::from_str(level));

  // Protobuf complains of each malformed message, which would let a client flood the log.
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& text) {
        log::debug("protobuf: {}", text);
      });
}

}  // namespace kheat
