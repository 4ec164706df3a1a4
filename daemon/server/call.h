#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "common/error.h"
#include "common/time.h"
#include "daemon/server/lane.h"

namespace google::protobuf {
class Message;
}

namespace kheat {

// The client's credentials, as the kernel reports them (SO_PEERCRED).
struct Peer {
  uid_t uid = 0;
  gid_t gid = 0;
  pid_t pid = 0;

  bool is_root() const { return uid == 0; }
};

// One request in flight, answered any number of times and then ended. Any thread; no method blocks.
// The call ends successfully when its last reference is dropped, unless fail() came first.
class Call {
 public:
  virtual ~Call() = default;

  virtual const Peer& peer() const = 0;

  // The client cancelled or went away. Long work checks this and gives up.
  virtual bool cancelled() const = 0;

  // Queues one answer, of any size: it travels in chunks.
  virtual void send(const google::protobuf::Message& answer) = 0;

  // Tells the client of a stream that the answers for this time range were skipped.
  virtual void send_gap(WallTime from, WallTime to) = 0;

  // Backpressure: the client has much unread output. A stream then pauses, or skips answers and
  // calls send_gap().
  virtual bool backed_up() const = 0;
  // Runs `resume` on the query pool once the client has caught up. Never, if it goes away.
  virtual void when_drained(std::function<void()> resume) = 0;

  // Runs `finish` on the query pool when the client sends Finish, or now if it already has.
  virtual void when_finished(std::function<void()> finish) = 0;

  virtual void fail(const Error& error) = 0;

  // Identifies the client: equal for all calls of one connection. The pool runs a client's tasks in
  // order, one at a time.
  virtual const void* client() const { return this; }
};

using CallPtr = std::shared_ptr<Call>;

// The error for a call that ran out of memory. The first use allocates it, so call this once at
// startup.
const Error& out_of_memory_error();

// Finds the handler for a request by its protobuf type. Filled before the server starts.
// Handlers run in the query pool's prompt lane. They must not wait there for time to pass, or scan
// samples: they keep the CallPtr and answer later. An Error that one throws is sent to the client.
class Router {
 public:
  using RawHandler = std::function<void(const std::string& request, CallPtr call)>;

  virtual ~Router() = default;

  template <typename Request>
  void on(std::function<void(const Request&, CallPtr)> handler) {
    add(std::string(Request::descriptor()->full_name()),
        [handler = std::move(handler)](const std::string& bytes, CallPtr call) {
          Request request;
          if (!request.ParseFromString(bytes)) {
            throw UsageError("cannot read the request",
                             "it is not a " + std::string(request.GetTypeName()));
          }
          handler(request, std::move(call));
        });
  }

  // Runs `work` in the prompt lane, after the client's other work, unless the call is cancelled
  // by then. If it throws, the call fails with that error.
  virtual void post(CallPtr call, std::function<void()> work) = 0;

  // As post(), but for a running task to continue in `lane`, ahead of the client's other work. In a
  // lane with a memory budget, `work` may be run more than once.
  virtual void proceed(CallPtr call, Lane lane, std::function<void()> work) = 0;

 protected:
  virtual void add(const std::string& type, RawHandler handler) = 0;
};

}  // namespace kheat
