#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/connection/child.h"
#include "client/connection/connection.h"
#include "client/connection/private_daemon.h"

namespace kheat {

struct SessionOptions {
  std::string socket;  // empty: the service's
  std::vector<std::string> recordings;
  bool salvage = false;

  bool standalone = false;
  std::optional<std::uint32_t> pid;
  std::optional<std::uint32_t> frequency;
  bool long_lived = false;  // it may have to answer for more than its memory holds

  std::vector<std::string> workload;
  bool results_on_stdout = true;  // so the workload's output goes to standard error
};

// The daemon that one run of kheat talks to, and the command that it profiles. One thread.
class Session {
 public:
  explicit Session(SessionOptions options);

  // See the methods of Invocation that have these names.
  Connection& connection();
  void disconnect() { connection_.reset(); }
  void stream(const Message& request, Message& answer, const std::function<void()>& each);
  void hold_workload() { holds_workload_ = true; }
  int workload_status() const { return workload_status_; }

 private:
  std::vector<std::string> daemon_options() const;
  void pump(Message& answer, const std::function<void()>& each);

  SessionOptions options_;
  std::optional<Child> workload_;
  std::optional<PrivateDaemon> daemon_;
  std::unique_ptr<Connection> connection_;
  bool holds_workload_ = false;
  int workload_status_ = 0;
};

}  // namespace kheat
