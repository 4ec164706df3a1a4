#include "client/connection/connection.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>

#include "kheat/v1/status.pb.h"
#include "proto/framing.h"

namespace kheat {
namespace {

constexpr Nanos kShortPatience = 50 * kMillisecond;

// A client that has asked for the status, and the daemon's end of its socket.
class AskingClient : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    daemon_.reset(ends[1]);
    daemon_says(hello_envelope());
    client_.emplace(UniqueFd(ends[0]), "kheatd",
                    Connection::Patience{.with_reading = kShortPatience});
    client_->send(v1::StatusRequest());
  }

  void daemon_says(const v1::Envelope& envelope) {
    const std::string frame = encode_frame(envelope);
    ASSERT_EQ(write(daemon_.get(), frame.data(), frame.size()), std::ssize(frame));
  }

  // The client waits for ten times its patience.
  void wait(bool daemon_reads) {
    std::array<char, 4096> bytes{};
    for (const MonoTime end = mono_now() + 10 * kShortPatience; mono_now() < end;) {
      usleep(1000);
      while (daemon_reads && recv(daemon_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
      }
      ASSERT_EQ(client_->receive(answer_), Connection::Progress::waiting);
    }
  }

  UniqueFd daemon_;
  std::optional<Connection> client_;
  v1::StatusAnswer answer_;
};

TEST_F(AskingClient, WaitsForADaemonThatReadsAndGivesUpOnOneThatHasStopped) {
  EXPECT_NO_THROW(wait(true));
  EXPECT_THROW(
      {
        wait(false);
        wait(false);
      },
      Disconnected);
}

TEST_F(AskingClient, StillTakesTheEndOfACallThatWasLongInAQueue) {
  wait(true);
  v1::Envelope end;
  end.set_id(1);
  end.mutable_end();
  daemon_says(end);
  EXPECT_EQ(client_->receive(answer_), Connection::Progress::ended);
}

}  // namespace
}  // namespace kheat
