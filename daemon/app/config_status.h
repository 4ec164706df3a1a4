#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/error.h"
#include "daemon/app/supervision.h"
#include "daemon/config/config.h"
#include "daemon/model/health.h"

namespace kheat {

// Knows whether the configuration file is in force, and whether a restart could read it.
// reload() is for the main thread, report() for any.
class ConfigStatus {
 public:
  // Puts a configuration in force, and returns the keys that need a restart. Throws Error, and has
  // then changed nothing.
  using Apply = std::function<std::vector<std::string>(Config)>;

  // The file that the flags name is taken to be in force.
  explicit ConfigStatus(Flags flags);

  // Reads the file and applies it. The log and systemd are told what became of it.
  Reload reload(const Apply& apply);

  // Reads the file, and parses it if it has changed or has not been parsed for some seconds.
  void report(Health& health) const;

 private:
  // The file, as the last report found it.
  struct OnDisk {
    std::optional<std::string> text;
    std::optional<Error> fault;
    MonoTime parsed{};
  };

  std::optional<std::string> read_text() const;
  void check_file() const;

  const Flags flags_;
  const bool is_file_;  // a pipe or a device cannot be read twice

  mutable std::mutex mutex_;
  mutable OnDisk on_disk_;
  std::optional<std::string> text_in_force_;  // nothing after a partial reload
  std::optional<FeatureState> trouble_;       // with the last reload
  std::uint64_t reloads_ = 0;
  std::uint64_t reloads_refused_ = 0;
};

}  // namespace kheat
