// Feeds libFuzzer's inputs to the daemon's end of a connection, in pieces whose size the first byte
// gives. Whatever a client says, what the daemon says back must be whole frames.
#include <cstdint>

#include "daemon/server/peer_session.h"
#include "daemon/server/query_pool.h"
#include "tests/fuzz/entry.h"

namespace kheat {
namespace {

// An Error that left the session would end the daemon, so here it ends the fuzzer.
// NOLINTNEXTLINE(bugprone-exception-escape)
void converse(std::string_view input) noexcept {
  static const google::protobuf::LogSilencer silence;
  QueryPool pool;
  pool.stop();
  const auto session = std::make_shared<PeerSession>(Peer{}, pool, PeerSession::Link{[] {}, [] {}});
  const std::size_t piece = static_cast<std::uint8_t>(input[0]) + 1U;
  for (std::size_t at = 1; at < input.size() && session->receive(input.substr(at, piece));) {
    at += piece;
  }

  FrameReader client;
  for (std::string_view output; !(output = session->output()).empty();
       session->sent(output.size())) {
    client.feed(output);
  }
  while (client.next()) {
  }
  fuzz::require(client.pending() == 0);
  session->close();
}

}  // namespace

std::map<std::string_view, fuzz::Entry> fuzz::entries() { return {{"socket", converse}}; }

}  // namespace kheat
