#include "daemon/app/config_status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <utility>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

// The same text can stop being valid, as when its token file is removed.
constexpr Nanos kAgeOfParsedConfig = 5 * kSecond;

bool names_a_regular_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::string what_and_why(const Error& error) {
  return error.cause().empty() ? error.what() : fmt::format("{}: {}", error.what(), error.cause());
}

}  // namespace

ConfigStatus::ConfigStatus(Flags flags)
    : flags_(std::move(flags)),
      is_file_(names_a_regular_file(flags_.config)),
      text_in_force_(read_text()) {}

std::optional<std::string> ConfigStatus::read_text() const {
  return is_file_ ? read_file(flags_.config) : std::nullopt;
}

Reload ConfigStatus::reload(const Apply& apply) {
  notify_systemd("RELOADING=1");
  std::optional<std::string> text = read_text();
  std::optional<FeatureState> trouble;
  Reload outcome = Reload::applied;
  try {
    const std::vector<std::string> left = apply(load_config(flags_));
    log::info("reloaded the configuration");
    if (!left.empty()) {
      outcome = Reload::needs_restart;
      trouble = FeatureState{"configuration", false,
                             fmt::format("a reload cannot change {}", fmt::join(left, ", ")),
                             "run: systemctl restart kheatd"};
    }
  } catch (const Error& error) {
    outcome = Reload::refused;
    trouble =
        FeatureState{"configuration", false,
                     "it was refused, and the old one stays: " + what_and_why(error), error.fix()};
  }
  if (trouble) {
    log::write(outcome == Reload::refused ? log::Level::error : log::Level::warning,
               fmt::format("configuration: {}; {}", trouble->reason, trouble->fix));
  }
  notify_systemd("READY=1\nSTATUS=" + (trouble ? printable(trouble->reason) : ""));

  const std::lock_guard lock(mutex_);
  if (outcome == Reload::applied) text_in_force_ = std::move(text);
  if (outcome == Reload::needs_restart) text_in_force_.reset();
  trouble_ = std::move(trouble);
  on_disk_ = {};
  ++(outcome == Reload::refused ? reloads_refused_ : reloads_);
  return outcome;
}

// Without the lock, so that a slow disk holds up no reload.
void ConfigStatus::check_file() const {
  OnDisk found{.text = read_text(), .parsed = mono_now()};
  std::unique_lock lock(mutex_);
  if (found.text == on_disk_.text && found.parsed < on_disk_.parsed + kAgeOfParsedConfig) return;
  lock.unlock();
  try {
    load_config(flags_);
  } catch (const Error& error) {
    found.fault = error;
  }
  lock.lock();
  on_disk_ = std::move(found);
}

void ConfigStatus::report(Health& health) const {
  if (is_file_) check_file();
  const std::lock_guard lock(mutex_);
  health.counters["config.reloads"] = reloads_;
  health.counters["config.reloads_refused"] = reloads_refused_;
  const bool put_back = !on_disk_.fault && text_in_force_ && on_disk_.text == text_in_force_;
  if (trouble_ && !put_back) health.features.push_back(*trouble_);
  if (on_disk_.fault) {
    health.problems.push_back(fmt::format(
        "The configuration file is broken, so the next restart will fail: {}. Mend it, and reload.",
        what_and_why(*on_disk_.fault)));
  } else if (trouble_ && !put_back) {
    health.problems.push_back(
        fmt::format("The configuration file is not wholly in force. At the last reload, {}.",
                    trouble_->reason));
  }
}

}  // namespace kheat
