#pragma once

#include <sys/types.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/helper/client/file_reader.h"
#include "daemon/model/health.h"
#include "daemon/model/recent_problem.h"

namespace kheat::user {

// The daemon's end of kheat-helper. Opening a user's file can block for as long as its file system
// likes, and the file's content is not trusted, so the daemon leaves both to a helper process. This
// class starts the helper, queues requests, sends a few at a time over a socket, and matches the
// replies. It kills and replaces a helper that does not answer in time: the request to blame fails,
// as do the jobs under way (see runs_apart()), and the other requests are sent again.
//
// UserStacks owns one on the collector's thread, and each lister_for() starts its own. One thread
// at a time. No method blocks, but the destructor waits about 0.1 s at most for the helper to die.
// It costs one process and three descriptors, its queue is bounded, and its timer ticks only while
// something is awaited.
class HelperProcess : public FileReader {
 public:
  HelperProcess();
  ~HelperProcess() override;

  bool ask(Request request, Descriptors descriptors, Done done) override;

  // Call work() when this is readable. It runs the callbacks.
  int fd() const { return epoll_.get(); }
  void work(MonoTime now);

  // Whether an answer is due that is not known to be slow.
  bool busy(MonoTime now) const;

  // What keeps every file from being parsed, until an operator acts.
  struct Obstacle {
    std::string reason;
    std::string fix;

    std::string fix_as_sentence() const;
  };
  std::optional<Obstacle> obstacle() const;

  void report(Health& health) const;

 private:
  struct Task {
    Numbered<Request> request;
    Descriptors descriptors;
    Done done;
    MonoTime asked{};
    MonoTime sent{};
  };

  void start(MonoTime now);
  void stop();
  void replace(MonoTime now, const char* reason, bool hung);
  void receive(MonoTime now);
  bool may_send(const Request& request, MonoTime now) const;
  void send_waiting(MonoTime now);
  bool is_hung(MonoTime now) const;
  std::size_t fetches() const;
  void set_timer();

  UniqueFd epoll_, timer_, socket_;
  pid_t pid_ = 0;
  bool running_ = false;  // the helper has sent Started
  bool can_parse_ = true;
  Nanos tick_{};  // the timer's period
  MonoTime started_{};
  MonoTime last_answer_{};
  std::vector<pid_t> dying_;
  std::list<Task> waiting_, sent_;
  std::uint64_t last_id_ = 0;
  std::uint64_t replaced_ = 0;
  unsigned short_lives_ = 0;  // helpers in a row that were soon replaced
  RecentProblem keeps_failing_{5 * kMinute};
  std::uint64_t refused_ = 0;
  std::string failure_;              // why the last helper did not start
  std::optional<Obstacle> missing_;  // the program is not installed
};

}  // namespace kheat::user
