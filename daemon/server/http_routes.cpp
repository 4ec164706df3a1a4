#include "daemon/server/http_routes.h"

#include <fmt/format.h>
#include <google/protobuf/message.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "common/nobody.h"
#include "daemon/base/memory_meter.h"

namespace kheat {
namespace {

class PendingHttpCall : public HttpCall {
 public:
  PendingHttpCall(std::shared_ptr<const HttpHandler> handler, HttpReply reply)
      : handler_(std::move(handler)), reply_(std::move(reply)) {}
  ~PendingHttpCall() override { end_with(503, nullptr); }

  void respond(std::string content_type, std::string body) override {
    end({200, std::move(body), std::move(content_type)});
  }
  void send(const google::protobuf::Message& answer) override {
    respond("application/x-protobuf", answer.SerializeAsString());
  }
  void fail(const Error& error) override {
    end_with(dynamic_cast<const UsageError*>(&error) != nullptr ? 400 : 500, &error);
  }

  const Peer& peer() const override { return peer_; }
  // All requests for one path count as one client, so together they take one of the pool's threads.
  const void* client() const override { return handler_.get(); }
  bool cancelled() const override { return over_; }

  // An HTTP call sends one answer and cannot receive Finish, so the streaming methods are trivial.
  void send_gap(WallTime /*from*/, WallTime /*to*/) override {}
  bool backed_up() const override { return false; }
  void when_drained(std::function<void()> resume) override { resume(); }
  void when_finished(std::function<void()> /*finish*/) override {}

  void cancel() {
    const std::lock_guard lock(mutex_);
    over_ = true;
  }

 private:
  void end_with(unsigned status, const Error* error) noexcept {
    try {
      end({status, error != nullptr ? error->describe() : "no answer\n"});
    } catch (const std::bad_alloc&) {
      // The client gets no reply. The connection is freed when the client disconnects.
      over_ = true;
    }
  }

  void end(HttpResponse response) {
    const MemoryMeter::Lenient to_the_end;
    const std::lock_guard lock(mutex_);
    if (!over_.exchange(true)) reply_(std::move(response));
  }

  const Peer peer_{kNobody, kNobody, 0};
  const std::shared_ptr<const HttpHandler> handler_;
  const HttpReply reply_;
  std::mutex mutex_;
  std::atomic<bool> over_ = false;
};

}  // namespace

std::function<void()> HttpRoutes::dispatch(const HttpHead& head, const HttpOptions& options,
                                           HttpReply reply) const {
  HttpRequest request = parse_target(head.target);
  const auto found = handlers_.find(request.path);
  if (!options.token.empty() && !is_secret(bearer_token(head.authorization), options.token)) {
    reply({401, "send the token of http.token_file as: Authorization: Bearer TOKEN\n"});
  } else if (head.method != "GET" && head.method != "HEAD") {
    reply({405, "kheatd serves only GET and HEAD\n"});
  } else if (request.path.starts_with("/debug/pprof/") && !options.pprof) {
    reply({404, "profiles are off; set pprof = true under [http] and reload kheatd\n"});
  } else if (found == handlers_.end()) {
    reply({404, "there is nothing here; try /metrics\n"});
  } else if (found->second.use_count() > kMostCallsOfAPath) {
    reply({503, fmt::format("{} requests for this path are open already; try again later\n",
                            kMostCallsOfAPath)});
  } else {
    const auto call = std::make_shared<PendingHttpCall>(found->second, std::move(reply));
    pool_.post(call, [call, &handler = *found->second, request = std::move(request)] {
      handler(request, call);
    });
    return [weak = std::weak_ptr(call)] {
      if (const auto pending = weak.lock()) pending->cancel();
    };
  }
  return [] {};
}

}  // namespace kheat
