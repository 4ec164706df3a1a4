#include "client/connection/session.h"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "client/connection/signals.h"
#include "client/output/output.h"
#include "common/text.h"
#include "proto/framing.h"

namespace kheat {
namespace {

constexpr Nanos kTimeToStart = 5 * kMinute;
// A recording may come through a pipe for as long as it is being made.
constexpr Nanos kTimeToReplay = 365 * kDay;

}  // namespace

Session::Session(SessionOptions options) : options_(std::move(options)) {
  if (options_.workload.empty()) return;
  workload_.emplace(options_.workload, [this] {
    if (options_.results_on_stdout) dup2(STDERR_FILENO, STDOUT_FILENO);
  });
  options_.pid = workload_->pid();
}

std::vector<std::string> Session::daemon_options() const {
  std::vector<std::string> words;
  if (options_.salvage) words.emplace_back("--salvage");
  if (!options_.recordings.empty()) words.emplace_back("--replay");
  for (const std::string& path : options_.recordings) {
    words.push_back(path == "-" ? "/dev/stdin" : (path.starts_with('-') ? "./" + path : path));
  }
  if (options_.pid) words.insert(words.end(), {"--pid", std::to_string(*options_.pid)});
  if (options_.frequency) {
    words.insert(words.end(), {"--frequency", std::to_string(*options_.frequency)});
  }
  return words;
}

Connection& Session::connection() {
  if (connection_) return *connection_;
  if (daemon_) daemon_->throw_last_words();
  if (options_.standalone || !options_.recordings.empty()) {
    daemon_.emplace(daemon_options(), options_.long_lived);
    connection_ = daemon_->connect(options_.recordings.empty() ? kTimeToStart : kTimeToReplay);
  } else {
    connection_ =
        std::make_unique<Connection>(options_.socket.empty() ? kDefaultSocket : options_.socket);
  }
  return *connection_;
}

void Session::stream(const Message& request, Message& answer, const std::function<void()>& each) {
  connection().send(request);
  try {
    pump(answer, each);
  } catch (const Disconnected&) {
    if (daemon_) daemon_->throw_last_words();
    throw;
  }
}

void Session::pump(Message& answer, const std::function<void()>& each) {
  SignalPipe signals{SIGINT, SIGTERM, SIGHUP, SIGCHLD};
  const bool runs_workload = workload_ && !workload_->released();
  if (runs_workload && !holds_workload_) workload_->release();
  bool interrupted = false;
  bool finished = false;
  for (Connection::Progress progress{}; progress != Connection::Progress::ended;) {
    while (const std::optional<int> signal = signals.take()) {
      if (*signal != SIGCHLD && std::exchange(interrupted, true)) throw Error("interrupted");
    }
    if (!finished && (interrupted || (runs_workload && workload_->status()))) {
      connection_->finish();
      finished = true;
    }
    progress = connection_->receive(answer);
    if (progress == Connection::Progress::answered) {
      each();
      if (runs_workload && !finished && !workload_->released()) workload_->release();
    }
    if (progress == Connection::Progress::waiting) {
      signals.wait({connection_->descriptor()}, Connection::kLongestWaitMs);
    }
  }
  if (!runs_workload || !workload_->released()) return;
  // kheat stops a command that outlives --for, which does not count as the command's failure.
  const int status = workload_->stop(2 * kSecond);
  workload_status_ = finished ? status : 0;
  if (workload_status_ != 0 && !interrupted) {
    tell(fmt::format("{} exited with status {}.", printable(options_.workload.front()), status));
  }
}

}  // namespace kheat
