#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/connection/connection.h"
#include "common/time.h"
#include "proto/json.h"

namespace kheat {

namespace v1 {
class Filter;
class Range;
}  // namespace v1

class Session;

// A parsed command line.
struct Arguments {
  // By an option's long name ("--by") or an argument's name ("FUNCTION"). A flag has one empty
  // value.
  std::map<std::string, std::vector<std::string>> values;
  std::vector<std::string> workload;  // what follows "--"
};

// One run of a command: what was typed, and the way to the daemon that it chose. Whatever reads an
// option throws UsageError if it is wrong, and nothing is started before the first request.
class Invocation {
 public:
  explicit Invocation(Arguments arguments);
  ~Invocation();

  bool has(const std::string& name) const;
  // The last value given.
  std::string value(const std::string& name, const std::string& otherwise = {}) const;
  std::vector<std::string> values(const std::string& name) const;
  // With "a,b" and "a b" as two values each, as pgrep and pidof print them.
  std::vector<std::string> listed(const std::string& name) const;
  // The globs of --host, or of an option like it.
  std::vector<std::string> hosts(const std::string& name) const;
  std::optional<std::uint32_t> number(const std::string& name) const;
  std::optional<Nanos> duration(const std::string& name) const;
  const std::vector<std::string>& workload() const { return arguments_.workload; }

  // With `-- COMMAND`, the range is the command's life. With --standalone and nothing else, the
  // next 10 s.
  v1::Range range() const;
  v1::Filter filter() const;
  // From --event, by their usual names, each once.
  std::vector<std::string> events() const;
  // From --measure or --off-cpu, or the first event. Empty for CPU time.
  std::string measure() const;
  // --limit, or else `in_a_table`, or 0 (all) with --json.
  std::uint32_t limit(std::uint32_t in_a_table) const;
  bool json() const { return has("--json"); }
  bool follow() const { return has("--follow"); }
  // The answers come from --file, so there is no "now".
  bool recorded() const { return has("--file"); }

  // The answers come from the service, and not from a daemon or file that was named.
  bool asks_service() const;

  // What --since and --until count back from: the present, or the end of a recording.
  WallTime now() const;

  // Replays these files in place of --file. Call it before the first request.
  void read_files(std::vector<std::string> paths);

  // A private daemon is to keep history, however long it runs. Call it before the first request.
  void keep_history() { keeps_history_ = true; }

  // Connects on first use, after starting a private daemon if the options ask for one.
  Connection& connection();
  // Drops the connection, so that the next use makes a new one.
  void disconnect();

  // Sends a request, parses each answer into `answer` and calls `each`, until the request ends. `--
  // COMMAND` starts once the request is sent, and its end sends Finish. So does the first Ctrl-C or
  // SIGTERM; a second one ends kheat.
  void stream(const Message& request, Message& answer, const std::function<void()>& each);

  // Makes stream() start `-- COMMAND` only after the first answer.
  void hold_workload();

  // After stream(): how `-- COMMAND` ended, as a shell would say it. 0 if there is none.
  int workload_status() const;

  // The only, or last, answer.
  template <typename Answer>
  Answer ask(const Message& request) {
    Answer answer;
    stream(request, answer, [] {});
    return answer;
  }

  // Fills in a request's `range` and `filter`.
  template <typename Request>
  Request request() const {
    Request made;
    fill(*made.mutable_range(), *made.mutable_filter());
    return made;
  }

  // If the range lies ahead, says so to a person who is watching. show() does this.
  void announce_wait();

  // Leaves out the blank line that show() puts between answers.
  void join_answers() { joined_ = true; }

  void print_answer(const std::string& text);

  // Prints each answer: as JSON with --json, else as the text that `format(answer)` returns.
  // `check(answer)` comes first, and throws if the answer must not be printed.
  template <typename Answer, typename Format>
  int show(const Message& request, Format format,
           const std::function<void(const Answer&)>& check = {}) {
    announce_wait();
    Answer answer;
    stream(request, answer, [&] {
      if (check) check(answer);
      print_answer(json() ? to_json(answer) : format(answer));
    });
    return 0;
  }

 private:
  Session& session() const;
  std::string socket() const;
  void fill(v1::Range& its_range, v1::Filter& its_filter) const;
  void add_past(v1::Range& range) const;
  std::optional<Nanos> wait() const;

  Arguments arguments_;
  mutable std::unique_ptr<Session> session_;  // made on first use
  bool printed_ = false;
  bool joined_ = false;
  bool keeps_history_ = false;
};

}  // namespace kheat
