// Feeds libFuzzer's inputs to the daemon's end of a connection, in pieces whose size the first byte
// gives. Whatever a client says, what the daemon says back must be whole frames.
#include <cstdint>

#include "daemon/server/peer_session.h"
#include "daemon/server/query_pool.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  static const google::protobuf::LogSilencer silence;
  kheat::QueryPool pool;
  pool.stop();
  const auto session = std::make_shared<kheat::PeerSession>(kheat::Peer{}, pool,
                                                            kheat::PeerSession::Link{[] {}, [] {}});
  const std::string_view input(reinterpret_cast<const char*>(data) + 1, size - 1);
  const std::size_t piece = data[0] + 1U;
  for (std::size_t at = 0; at < input.size() && session->receive(input.substr(at, piece));) {
    at += piece;
  }

  kheat::FrameReader client;
  for (std::string_view output; !(output = session->output()).empty();
       session->sent(output.size())) {
    client.feed(output);
  }
  while (client.next()) {
  }
  if (client.pending() != 0) std::abort();
  session->close();
  return 0;
}
