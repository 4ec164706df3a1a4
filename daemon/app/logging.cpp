#include "daemon/app/logging.h"

#include <google/protobuf/stubs/common.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <spdlog/spdlog.h>

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#else
#include <google/protobuf/stubs/logging.h>
#endif

#include "daemon/alerts/sinks/journald.h"
#include "daemon/base/log.h"

namespace kheat {

void start_logging(const std::string& level) {
  spdlog::sink_ptr sink;
  if (stderr_is_journald()) {
    sink = std::make_shared<spdlog::sinks::systemd_sink_mt>();
  } else {
    sink = std::make_shared<spdlog::sinks::stderr_sink_mt>();
    sink->set_pattern("%Y-%m-%d %H:%M:%S.%e kheatd %l: %v");
  }
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("kheatd", std::move(sink)));
  spdlog::set_level(spdlog::level::from_str(level));

  // Protobuf complains of each malformed message, which would let a client flood the log.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& text) {
        log::debug("protobuf: {}", text);
      });
#endif
}

}  // namespace kheat
