#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/server/call.h"
#include "proto/framing.h"

namespace kheat {

class QueryPool;

// The daemon's end of the protocol for one client: it parses input bytes, starts calls on the pool,
// and queues output bytes. It does no I/O. Only the event loop's thread uses the public methods;
// the calls that it starts answer from any thread.
class PeerSession : public std::enable_shared_from_this<PeerSession> {
 public:
  static constexpr std::size_t kMostCalls = 64;
  // With this many unsent bytes the client is backed up: streams pause, and new requests wait.
  static constexpr std::size_t kBacklog = 64U << 10U;

  // Callbacks into the server. Each is called from any thread, and never after refuse() or close().
  struct Link {
    std::function<void()> wake;     // the output is no longer empty; must only post to the loop
    std::function<void()> hang_up;  // out of memory: drop the connection; must not allocate
  };

  PeerSession(const Peer& peer, QueryPool& pool, Link link);

  // False if the client broke the protocol. The output then ends with the reason.
  bool receive(std::string_view bytes);

  // The next bytes to send, valid until sent() or close(). Empty if there are none.
  std::string_view output() const;
  void sent(std::size_t bytes);

  // Cancels every call. The output ends with the reason, for a client that still reads.
  void refuse(const Error& reason);
  // Cancels every call, and drops the output.
  void close();

  const Peer& peer() const { return peer_; }
  bool greeted() const { return greeted_; }
  // The memory that the session holds for this client.
  std::size_t input_bytes() const { return reader_.pending() + request_bytes_; }
  std::size_t output_bytes() const { return output_bytes_; }

 private:
  class OpenCall;

  void greet(const v1::Envelope& envelope);
  void dispatch(v1::Envelope envelope);
  void open(std::uint64_t id, v1::Request request);
  std::shared_ptr<OpenCall> find(std::uint64_t id);
  std::vector<std::shared_ptr<OpenCall>> open_calls();
  bool backed_up() const { return output_bytes_ >= kBacklog; }
  void push(const v1::Envelope& envelope);
  void push_locked(std::string frame) noexcept;

  const Peer peer_;
  QueryPool& pool_;
  FrameReader reader_;
  bool greeted_ = false;

  std::atomic<std::size_t> output_bytes_ = 0;
  std::atomic<std::size_t> request_bytes_ = 0;
  std::atomic<std::size_t> live_calls_ = 0;  // includes cancelled calls that are still held

  // Guards the members below, and the state of this session's calls.
  mutable std::mutex mutex_;
  Link link_;  // empty once the session accepts no more output
  std::deque<std::string> frames_;
  std::size_t sent_of_first_ = 0;
  std::map<std::uint64_t, std::weak_ptr<OpenCall>> calls_;
};

}  // namespace kheat
