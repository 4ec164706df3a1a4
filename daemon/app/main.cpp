#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "common/text.h"
#include "common/version.h"
#include "daemon/app/daemon.h"
#include "daemon/app/logging.h"
#include "daemon/app/supervision.h"
#include "daemon/base/allocator.h"
#include "daemon/config/config_warnings.h"
#include "daemon/kernel/isolation.h"
#include "daemon/process/own_programs.h"
#include "proto/framing.h"

namespace kheat {
namespace {

struct CommandLine {
  Flags flags{.socket = kDefaultSocket};
  bool check_config = false;
  std::optional<pid_t> reload;
  bool exit_with_parent = false;
  std::optional<int> client;
  bool temporary_state = false;
  std::string log_level = "info";
};

void describe_flags(CLI::App& app, CommandLine& line) {
  Flags& flags = line.flags;
  app.add_option("--config", flags.config, "Read this configuration; without it, none is read")
      ->option_text("FILE");
  app.add_option("--socket", flags.socket, fmt::format("Answer here, not on {}", kDefaultSocket))
      ->option_text("PATH");
  app.add_option("--client-fd", line.client,
                 "Answer only on this connected socket, and stop when it closes")
      ->excludes("--socket")
      ->option_text("FD");
  app.add_option("--state-dir", flags.state_dir,
                 "Keep history and alerts here; without it, nothing is written")
      ->option_text("DIR");
  app.add_flag("--temporary-state", line.temporary_state,
               "Make that directory, and remove it at the end")
      ->needs("--state-dir")
      ->option_text(" ");
  const auto take_auto = [&flags](const std::string& text) {
    flags.auto_rate = lower_case(text) == "auto";
    return flags.auto_rate ? std::to_string(kUsualFrequency) : text;
  };
  app.add_option("--frequency", flags.frequency,
                 "Samples a second on each CPU, or auto (default 99)")
      ->transform(take_auto)
      ->check(CLI::Range(1U, kHighestFrequency))
      ->option_text("HZ");
  auto* pid = app.add_option("--pid", flags.pid, "Record only this process and its descendants")
                  ->check(CLI::Range(1U, 1U << 22U))
                  ->option_text("PID");
  auto* replay = app.add_option("--replay", flags.replay,
                                "Answer from recordings or perf.data; needs no privilege")
                     ->excludes(pid)
                     ->option_text("FILE...");
  app.add_flag("--salvage", flags.salvage, "Replay the whole blocks of a damaged recording")
      ->needs(replay)
      ->option_text(" ");
  app.add_flag("--check-config", line.check_config, "Check the configuration, and exit")
      ->option_text(" ");
  app.add_option("--reload", line.reload,
                 "Reload that kheatd, and fail if it cannot apply its file")
      ->check(CLI::Range(1, 1 << 22))
      ->excludes("--check-config")
      ->option_text("PID");
  app.add_option("--log-level", line.log_level, "debug, info (default), warning or error")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
      ->option_text("LEVEL");
  app.add_flag("--exit-with-parent", line.exit_with_parent, "Stop when the parent process ends");
  app.set_version_flag("--version", fmt::format("kheatd {}", version()), "Print the version");
  app.footer(
      "Examples:\n"
      "  kheatd --config /etc/kheat/kheatd.toml --state-dir /var/lib/kheat\n"
      "  kheatd --pid 4242 --socket /tmp/kheat.sock");
}

void prepare_process(bool exit_with_parent) {
  keep_off_cpus(isolated_cpus(""));
  size_heap_for(get_nprocs());
  hold_own_programs();

  // Each CPU takes a few descriptors, and each client one.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 65536));
  setrlimit(RLIMIT_NOFILE, &files);

  // With these ignored, a write fails with an error instead of killing the daemon.
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_IGN));

  if (exit_with_parent) {
    const pid_t parent = getppid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) throw Error("kheatd has nobody to serve", "its parent has ended");
  }
}

void check_config(Flags flags) {
  if (flags.config.empty()) flags.config = "/etc/kheat/kheatd.toml";
  for (const std::string& warning : config_warnings(load_config(flags))) {
    fmt::print(stderr, "warning: {}\n", printable(warning));
  }
  fmt::print("{} is valid\n", flags.config);
}

void reload(pid_t daemon) {
  const Reload outcome = request_reload(daemon);
  if (outcome == Reload::applied) return;
  if (outcome == Reload::needs_restart) {
    throw Error("kheatd has applied only a part of its configuration",
                "a reload cannot change some keys, which kheat status lists",
                "run: systemctl restart kheatd");
  }
  throw Error("kheatd has refused its configuration, and keeps the old one", "",
              "see why with kheat status, or in its log");
}

UniqueFd inherited_socket(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    throw UsageError("cannot use --client-fd", fmt::format("descriptor {} is not a socket", fd));
  }
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  fcntl(fd, F_SETFL, O_NONBLOCK);
  // The original stays open, so the client sees the end only after any last error is printed.
  return UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

int run(int argc, char** argv) {
  CLI::App app("Samples what the kernel and every process spend CPU on, and answers kheat.",
               "kheatd");
  CommandLine line;
  describe_flags(app, line);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ValidationError& error) {
    // No pointer to --help: kheat --standalone passes this error on, and its cause says enough.
    throw UsageError("cannot use that value", error.what());
  } catch (const CLI::ParseError& error) {
    throw UsageError("cannot use those options", error.what(), "see kheatd --help");
  }
  if (line.check_config) {
    check_config(line.flags);
    return 0;
  }
  if (line.reload) {
    reload(*line.reload);
    return 0;
  }
  PrivateUse use{line.client ? inherited_socket(*line.client) : UniqueFd(), line.temporary_state};
  start_logging(line.log_level);
  prepare_process(line.exit_with_parent);
  run_daemon(line.flags, std::move(use));
  return 0;
}

int fail(const Error& error, int status) {
  static_cast<void>(std::fputs(error.describe().c_str(), stderr));
  return status;
}

}  // namespace
}  // namespace kheat

int main(int argc, char** argv) {
  try {
    return kheat::run(argc, argv);
  } catch (const kheat::UsageError& error) {
    return kheat::fail(error, 2);
  } catch (const kheat::Error& error) {
    return kheat::fail(error, 1);
  } catch (const std::exception& error) {
    return kheat::fail(kheat::Error("kheatd failed", error.what()), 1);
  }
}
