#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/error.h"
#include "common/time.h"
#include "common/unique_fd.h"

namespace google::protobuf {
class Message;
}

namespace kheat {

using Message = google::protobuf::Message;

// The daemon is not there, or went away. Trying again later can help.
class Disconnected : public Error {
 public:
  using Error::Error;
};

// A client's end of the socket. One thread. Errors that the daemon sends are thrown.
//
// An answer may rightly take hours, so no request has a deadline. Instead, a silent daemon is sent
// keepalive messages, and counts as gone if it stops reading them.
class Connection {
 public:
  enum class Progress : std::uint8_t { answered, ended, waiting };

  struct Patience {
    Nanos with_hello = 10 * kSecond;
    // As long as the service's watchdog: an overloaded host can hold up a sound daemon.
    Nanos with_reading = kMinute;
  };

  // While it waits, receive() must be called at least this often.
  static constexpr int kLongestWaitMs = 1000;

  // Connects and shakes hands.
  explicit Connection(const std::string& socket_path);
  // Shakes hands on a socket that is connected. Errors call the other end `daemon`.
  Connection(UniqueFd socket, std::string daemon, Patience patience);
  ~Connection();

  // Starts a request and abandons the one before, if that has not ended.
  void send(const Message& request);
  // Abandons the request, if it has not ended.
  void cancel();
  // Asks for a range that lies ahead to end now.
  void finish();

  // Takes in what has arrived, without waiting. `answered`: `answer` holds the next answer.
  // `waiting`: call again when descriptor() is readable, or after kLongestWaitMs.
  Progress receive(Message& answer);
  int descriptor() const;

  // Sends a request and waits for its only answer.
  void ask(const Message& request, Message& answer);

  template <typename Answer>
  Answer ask(const Message& request) {
    Answer answer;
    ask(request, answer);
    return answer;
  }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
