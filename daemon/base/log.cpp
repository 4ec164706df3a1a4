#include "daemon/base/log.h"

#include <spdlog/spdlog.h>

#include <array>

#include "common/text.h"

namespace kheat::log {

void write(Level level, std::string_view message) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  const std::string line = printable(message);
  spdlog::default_logger_raw()->log(kLevels.at(static_cast<std::size_t>(level)),
                                    spdlog::string_view_t(line));
}

}  // namespace kheat::log
