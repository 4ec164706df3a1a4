#include "daemon/server/socket_server.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <mutex>
#include <optional>
#include <set>

#include "daemon/base/log.h"
#include "daemon/model/recent_problem.h"
#include "daemon/server/event_loop.h"
#include "daemon/server/peer_session.h"
#include "daemon/server/query_pool.h"
#include "daemon/server/socket_file.h"

namespace kheat {
namespace {

using Local = boost::asio::local::stream_protocol;
using boost::system::error_code;

constexpr std::size_t kMostClients = 512;
constexpr std::size_t kMostClientsOfAUser = 128;  // does not apply to root
// The limit on the buffers of all clients together. Above it, shed() drops the clients with the
// most hoarded() bytes.
constexpr std::size_t kMostBufferedBytes = 32U << 20U;
constexpr std::chrono::seconds kTimeForHello{10};
// A client that has read nothing for this long counts as stalled.
constexpr Nanos kStalled = kSecond;
constexpr std::chrono::seconds kSocketFileCheckInterval{2};

struct SocketClient {
  explicit SocketClient(boost::asio::io_context& context) : socket(context), handshake(context) {}

  // The client's buffered input, plus its unsent output if it is stalled.
  std::size_t hoarded(MonoTime now) const {
    return session->input_bytes() + (now - last_write > kStalled ? session->output_bytes() : 0);
  }

  Local::socket socket;
  boost::asio::steady_timer handshake;
  std::shared_ptr<PeerSession> session;
  MonoTime last_write{};
  bool awaiting_room = false;
};

using SocketClientPtr = std::shared_ptr<SocketClient>;

ssize_t send_now(int fd, std::string_view bytes) {
  return send(fd, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

Peer peer_of(int fd) {
  ucred credentials{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = static_cast<gid_t>(-1)};
  socklen_t size = sizeof credentials;
  getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return {credentials.uid, credentials.gid, credentials.pid};
}

// Clients get half of the limit, since the collector opens descriptors whenever a CPU comes online.
std::size_t descriptors_for_clients() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 2;
}

UniqueFd spare_descriptor() { return UniqueFd(open("/", O_PATH | O_CLOEXEC)); }

class SocketListener final : public SocketServer,
                             public std::enable_shared_from_this<SocketListener> {
 public:
  SocketListener(EventLoop& loop, QueryPool& pool)
      : loop_(loop), pool_(pool), acceptor_(loop.context()), file_check_(loop.context()) {}

  void listen(const std::string& path, std::function<void(const Error&)> unreachable) {
    unreachable_ = std::move(unreachable);
    accept_on(file_.emplace(path).listen());
    await_file_check();
  }

  void serve_only(UniqueFd connection) {
    has_one_client_ = true;
    admit(std::move(connection));
    if (clients_.empty()) loop_.stop();
  }

  void check_file() override {
    if (!file_) return;
    if (file_->is_there()) return note_file_in_place();
    try {
      UniqueFd socket = file_->listen_again();
      if (!socket) return;
      accept_on(std::move(socket));
      ++files_remade_;
      log::warning("{} had gone, and has been made again", file_->path());
    } catch (const Error& error) {
      const std::string reason = fmt::format("{}: {}", error.what(), error.cause());
      if (set_file_problem(fmt::format("No client can connect: {}.", reason))) {
        log::error("the socket's file has gone: {}", reason);
      }
      unreachable_(error);
    }
  }

  void await_clients() {
    acceptor_.async_wait(Local::acceptor::wait_read, [self = shared_from_this()](error_code error) {
      if (!error && self->acceptor_.is_open()) self->accept();
    });
  }

  void stop() override {
    file_.reset();
    file_check_.cancel();
    acceptor_.close();
    while (!clients_.empty()) {
      dismiss(SocketClientPtr(*clients_.begin()),
              Error("kheatd is stopping", {}, "ask again once it is back"));
    }
  }

  void restart() {
    dropped_ += clients_.size();
    while (!clients_.empty()) close(SocketClientPtr(*clients_.begin()));
    will_shed_ = false;
    note_refusal("memory ran out. Raise MemoryMax= of kheatd.service, or free some");
    if (!file_) return;
    acceptor_.cancel();
    await_clients();
    await_file_check();
  }

  void report(Health& health) const override {
    health.counters["socket.clients"] = connected_;
    health.counters["socket.clients_accepted"] = accepted_;
    health.counters["socket.clients_refused"] = refused_;
    health.counters["socket.clients_dropped"] = dropped_;
    health.counters["socket.out_of_descriptors"] = exhausted_;
    health.counters["socket.files_remade"] = files_remade_;
    const std::lock_guard lock(problems_mutex_);
    if (!file_problem_.empty()) health.problems.push_back(file_problem_);
    refusal_.report(health, mono_now());
  }

 private:
  void accept_on(UniqueFd socket) {
    error_code ignored;
    acceptor_.close(ignored);
    acceptor_.assign(Local(), socket.release());
    await_clients();
    note_file_in_place();
  }

  void note_file_in_place() {
    const std::string& failure = file_->group_failure();
    set_file_problem(failure.empty() ? ""
                                     : fmt::format("Only root can connect, since the socket cannot "
                                                   "be given to the group kheat: {}. Run kheatd as "
                                                   "a member of that group.",
                                                   failure));
  }

  void await_file_check() {
    file_check_.expires_after(kSocketFileCheckInterval);
    file_check_.async_wait([self = shared_from_this()](error_code error) {
      if (error || !self->file_) return;
      self->await_file_check();
      self->check_file();
    });
  }

  // True if `problem` differs from the previous one.
  bool set_file_problem(const std::string& problem) {
    const std::lock_guard lock(problems_mutex_);
    return std::exchange(file_problem_, problem) != problem;
  }

  void note_refusal(const std::string& cause) {
    const std::lock_guard lock(problems_mutex_);
    refusal_.note(fmt::format("Clients were turned away in the last minute: {}.", cause),
                  mono_now());
  }

  UniqueFd next_connection() {
    return UniqueFd(
        accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  }

  void accept() {
    if (!spare_) spare_ = spare_descriptor();
    if (UniqueFd connection = next_connection()) {
      await_clients();
      admit(std::move(connection));
    } else if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) {
      await_clients();
    } else {
      refuse_for_want_of_descriptors(errno);
    }
  }

  // Closes the spare descriptor to accept the connection, so that the client gets an error instead
  // of hanging. The connection is the next spare: once closed, its number could go to any thread.
  void refuse_for_want_of_descriptors(int code) {
    if (exhausted_++ == 0) log::warning("cannot accept a client: {}", errno_text(code));
    spare_.reset();
    if (UniqueFd connection = next_connection()) {
      refuse(connection, errno_text(code));
      spare_ = std::move(connection);
      await_clients();
    } else {
      spare_ = spare_descriptor();
      loop_.after(100 * kMillisecond, [self = shared_from_this()] { self->await_clients(); });
    }
  }

  void refuse(const UniqueFd& connection, const std::string& cause) {
    ++refused_;
    note_refusal(cause + ". Look for a program that leaves its connections open");
    const Error error("kheatd cannot take another client", cause,
                      "close some other kheat commands, and try again");
    send_now(connection.get(), encode_frame(failure_envelope(0, error)));
    shutdown(connection.get(), SHUT_RDWR);
  }

  bool has_room_for(const Peer& peer) const {
    const auto same_user = std::count_if(clients_.begin(), clients_.end(), [&](const auto& other) {
      return other->session->peer().uid == peer.uid;
    });
    return clients_.size() < most_clients_ &&
           (peer.is_root() || static_cast<std::size_t>(same_user) < kMostClientsOfAUser);
  }

  void admit(UniqueFd connection) {
    const Peer peer = peer_of(connection.get());
    if (!has_room_for(peer)) {
      refuse(connection, fmt::format("too many are connected: it serves {}, and {} of one user",
                                     most_clients_, kMostClientsOfAUser));
      return;
    }
    auto client = std::make_shared<SocketClient>(loop_.context());
    error_code failed;
    client->socket.assign(Local(), connection.get(), failed);
    if (failed) return refuse(connection, failed.message());
    connection.release();

    const auto wake = [self = shared_from_this(), weak = std::weak_ptr(client)] {
      self->loop_.post([self, weak] {
        if (const auto woken = weak.lock()) self->start_writing(woken);
      });
    };
    const auto hang_up = [fd = client->socket.native_handle()] { shutdown(fd, SHUT_RDWR); };
    client->session = std::make_shared<PeerSession>(peer, pool_, PeerSession::Link{wake, hang_up});
    clients_.insert(client);
    connected_ = clients_.size();
    ++accepted_;
    await_handshake(client);
    await_input(client);
  }

  void await_handshake(const SocketClientPtr& client) {
    client->handshake.expires_after(kTimeForHello);
    client->handshake.async_wait([self = shared_from_this(), client](error_code error) {
      if (error || !client->socket.is_open() || client->session->greeted()) return;
      ++self->dropped_;
      self->dismiss(client, Error("kheatd hung up", "the client sent no Hello in time"));
    });
  }

  void await_input(const SocketClientPtr& client) {
    client->socket.async_wait(Local::socket::wait_read,
                              [self = shared_from_this(), client](error_code error) {
                                if (!error && client->socket.is_open()) self->read(client);
                              });
  }

  // Reads one buffer per turn of the loop, so that a client that floods cannot starve the others.
  void read(const SocketClientPtr& client) {
    const ssize_t size = recv(client->socket.native_handle(), input_.data(), input_.size(), 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return await_input(client);
    if (size <= 0) return close(client);
    if (!client->session->receive({input_.data(), static_cast<std::size_t>(size)})) {
      ++dropped_;
      flush(*client);
      return close(client);
    }
    if (client->session->greeted()) client->handshake.cancel();
    await_input(client);
    if (client->session->input_bytes() > PeerSession::kBacklog) shed();
  }

  // Sends what the socket takes at once. False if the client is gone.
  static bool flush(SocketClient& client) {
    constexpr int kWritesPerTurn = 256;
    for (int writes = 0; writes < kWritesPerTurn; ++writes) {
      const std::string_view bytes = client.session->output();
      if (bytes.empty()) break;
      const ssize_t size = send_now(client.socket.native_handle(), bytes);
      if (size < 0) return errno == EAGAIN || errno == EINTR;
      client.last_write = mono_now();
      client.session->sent(static_cast<std::size_t>(size));
    }
    return true;
  }

  void start_writing(const SocketClientPtr& client) {
    if (client->awaiting_room || !client->socket.is_open()) return;
    write(client);
    if (client->session->output_bytes() > PeerSession::kBacklog) shed();
  }

  void write(const SocketClientPtr& client) {
    if (!flush(*client)) return close(client);
    client->awaiting_room = !client->session->output().empty();
    if (!client->awaiting_room) return;
    client->socket.async_wait(Local::socket::wait_write,
                              [self = shared_from_this(), client](error_code error) {
                                if (!error && client->socket.is_open()) self->write(client);
                              });
  }

  std::size_t buffered_bytes() const {
    std::size_t bytes = 0;
    for (const SocketClientPtr& client : clients_) {
      bytes += client->session->input_bytes() + client->session->output_bytes();
    }
    return bytes;
  }

  void shed() {
    const MonoTime now = mono_now();
    while (buffered_bytes() > kMostBufferedBytes) {
      const SocketClientPtr worst = *std::max_element(
          clients_.begin(), clients_.end(),
          [now](const auto& a, const auto& b) { return a->hoarded(now) < b->hoarded(now); });
      if (worst->hoarded(now) <= PeerSession::kBacklog) return shed_later();
      ++dropped_;
      dismiss(worst, Error("kheatd hung up", "this client made it hold too much memory"));
    }
  }

  // The buffers hold large answers whose clients have not stalled yet, so checks again after
  // kStalled.
  void shed_later() {
    if (std::exchange(will_shed_, true)) return;
    loop_.after(kStalled, [self = shared_from_this()] {
      self->will_shed_ = false;
      self->shed();
    });
  }

  void dismiss(const SocketClientPtr& client, const Error& reason) {
    client->session->refuse(reason);
    flush(*client);
    close(client);
  }

  void close(const SocketClientPtr& client) {
    client->session->close();
    client->handshake.cancel();
    error_code ignored;
    client->socket.close(ignored);
    clients_.erase(client);
    connected_ = clients_.size();
    if (has_one_client_) loop_.stop();
  }

  EventLoop& loop_;
  QueryPool& pool_;
  const std::size_t most_clients_ = std::min(kMostClients, descriptors_for_clients());
  Local::acceptor acceptor_;
  std::optional<SocketFile> file_;
  boost::asio::steady_timer file_check_;
  std::function<void(const Error&)> unreachable_;
  bool has_one_client_ = false;
  UniqueFd spare_ = spare_descriptor();
  std::set<SocketClientPtr> clients_;
  std::array<char, 16U << 10U> input_{};
  bool will_shed_ = false;
  std::atomic<std::uint64_t> connected_ = 0, accepted_ = 0, refused_ = 0, dropped_ = 0;
  std::atomic<std::uint64_t> exhausted_ = 0, files_remade_ = 0;

  mutable std::mutex problems_mutex_;
  std::string file_problem_;
  RecentProblem refusal_{kMinute};
};

std::shared_ptr<SocketListener> make_socket_listener(EventLoop& loop, QueryPool& pool) {
  auto listener = std::make_shared<SocketListener>(loop, pool);
  loop.after_out_of_memory([listener] { listener->restart(); });
  return listener;
}

}  // namespace

std::shared_ptr<SocketServer> serve_socket(EventLoop& loop, QueryPool& pool,
                                           const std::string& path,
                                           std::function<void(const Error&)> unreachable) {
  auto listener = make_socket_listener(loop, pool);
  listener->listen(path, std::move(unreachable));
  return listener;
}

std::shared_ptr<SocketServer> serve_one_client(EventLoop& loop, QueryPool& pool, UniqueFd client) {
  auto listener = make_socket_listener(loop, pool);
  listener->serve_only(std::move(client));
  return listener;
}

}  // namespace kheat
