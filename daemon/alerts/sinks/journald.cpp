#include "daemon/alerts/sinks/journald.h"

#include <sys/stat.h>
#include <sys/uio.h>
#include <syslog.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include <cstdlib>

#include "common/text.h"
#include "daemon/alerts/alert_log.h"
#include "daemon/alerts/sinks/payloads.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

int journald_priority(const v1::Alert& alert) {
  if (!is_open(alert) || alert.severity() == "info") return LOG_NOTICE;
  return alert.severity() == "critical" ? LOG_CRIT : LOG_WARNING;
}

void send_to_journald(const v1::Alert& alert, const std::string& message) {
  std::vector<std::string> fields{
      "MESSAGE=" + printable(message),
      "MESSAGE_ID=6f1d3c0a9b7e4c52a8d04e71c3b5f926",
      fmt::format("PRIORITY={}", journald_priority(alert)),
      "SYSLOG_IDENTIFIER=kheatd",
      fmt::format("KHEAT_ALERT_ID={}", alert.id()),
      "KHEAT_RULE=" + printable(alert.rule()),
      "KHEAT_STATE=" + alert.state(),
      "KHEAT_MODULE=" + printable(alert.module()),
      "KHEAT_KIND=" + alert.kind(),
      fmt::format("KHEAT_CORES={:.3f}", alert.cores()),
      fmt::format("KHEAT_USUAL_CORES={:.3f}", alert.usual_cores()),
  };
  if (!alert.test()) fields.push_back(fmt::format("KHEAT_INCIDENT={}", alert.incident()));
  if (alert.has_measure()) fields.push_back("KHEAT_MEASURE=" + alert.measure());
  if (alert.test()) fields.emplace_back("KHEAT_TEST=1");
  std::vector<iovec> parts;
  parts.reserve(fields.size());
  for (std::string& field : fields) parts.push_back({field.data(), field.size()});
  sd_journal_sendv(parts.data(), static_cast<int>(parts.size()));
}

}  // namespace

bool stderr_is_journald() {
  const char* stream = secure_getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

void log_alert(const v1::Alert& alert, bool whole_host) {
  std::string message = "alert " + alert_headline(alert);
  if (const std::string story = alert_story(alert); !story.empty()) {
    message += ". " + story.substr(0, story.size() - 1);
  }
  if (!alert.test()) message += fmt::format("; see: kheat alerts show {}", alert.id());
  const bool supervised = stderr_is_journald();
  if (supervised || whole_host) send_to_journald(alert, message);
  if (!supervised) log::write(log::Level::info, message);
}

}  // namespace kheat
