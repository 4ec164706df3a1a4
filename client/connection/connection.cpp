#include "client/connection/connection.h"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "client/output/output.h"
#include "proto/framing.h"

namespace kheat {
namespace {

// Protobuf cannot parse a larger message.
constexpr std::size_t kLargestAnswer = 2'000'000'000;

// This bounds connect() too, which waits while a stopped daemon's backlog is full.
bool limit_sending(int socket) {
  const timeval patience{.tv_sec = 10};
  return setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0;
}

[[noreturn]] void throw_cannot_connect(const std::string& path, int code) {
  const std::string what = fmt::format("cannot reach kheatd at {}", path);
  if (code == EACCES || code == EPERM) {
    throw Error(what, "permission denied: only root and members of the group kheat may ask",
                "run `sudo usermod -aG kheat $USER` and log in again, or use sudo");
  }
  const bool absent = code == ENOENT || code == ECONNREFUSED;
  throw Disconnected(what, absent ? "no daemon is running there" : errno_text(code),
                     "start the service (sudo systemctl start kheatd), or do without it "
                     "(sudo kheat --standalone top)");
}

UniqueFd connect_to(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    throw UsageError("the socket's path is too long",
                     fmt::format("the kernel takes at most {} bytes", sizeof address.sun_path - 1));
  }
  path.copy(address.sun_path, path.size());
  UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket || !limit_sending(socket.get()) ||
      connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_cannot_connect(path, errno);
  }
  return socket;
}

void wait_readable(int descriptor) {
  pollfd wanted{.fd = descriptor, .events = POLLIN};
  poll(&wanted, 1, Connection::kLongestWaitMs);
}

}  // namespace

struct Connection::State {
  std::string daemon;  // "kheatd at PATH"
  UniqueFd socket;
  Patience patience;
  MonoTime last_sign_of_life{};
  FrameReader reader;
  std::uint64_t request = 0;
  bool open = false;
  std::string answer;

  // A failed write is not reported: the next read finds the daemon's reason, or that it has gone.
  void write(const v1::Envelope& envelope) const {
    const std::string frame = encode_frame(envelope);
    for (std::string_view rest = frame; !rest.empty();) {
      const ssize_t sent = ::send(socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno == EINTR) continue;
      if (sent < 0) {
        shutdown(socket.get(), SHUT_RD);
        return;
      }
      rest.remove_prefix(static_cast<std::size_t>(sent));
    }
  }

  std::optional<v1::Envelope> read() {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): recv fills it
    std::array<char, 65536> buffer;
    while (true) {
      if (auto envelope = reader.next()) return envelope;
      const ssize_t got = recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (got < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
      if (got <= 0) {
        throw Disconnected(fmt::format("lost the connection to {}", daemon),
                           "the daemon stopped, or hung up", "see why with journalctl -u kheatd");
      }
      last_sign_of_life = mono_now();
      reader.feed({buffer.data(), static_cast<std::size_t>(got)});
    }
  }

  [[noreturn]] void throw_silence(Nanos length) const {
    throw Disconnected(daemon + " does not answer",
                       fmt::format("it said nothing for {}", format_duration(length)),
                       "check it with systemctl status kheatd");
  }

  // A daemon that runs reads its sockets at once, however many queries wait. SIOCOUTQ says whether
  // it has. The keepalive is a Cancel for a call that is not open, which the daemon ignores.
  void check_pulse() {
    const Nanos silence = mono_now() - last_sign_of_life;
    if (silence < patience.with_reading / 10) return;
    int unread = 0;
    if (ioctl(socket.get(), SIOCOUTQ, &unread) == 0 && unread > 0) {
      if (silence > patience.with_reading) throw_silence(patience.with_reading);
      return;
    }
    v1::Envelope nothing;
    nothing.set_id(request + 1);
    nothing.mutable_cancel();
    write(nothing);
    last_sign_of_life = mono_now();
  }

  void shake_hands() {
    write(hello_envelope());
    const MonoTime began = mono_now();
    std::optional<v1::Envelope> reply;
    while (!(reply = read())) {
      if (mono_now() - began >= patience.with_hello) throw_silence(patience.with_hello);
      wait_readable(socket.get());
    }
    if (reply->has_failure()) throw_failure(reply->failure());
    if (!reply->has_hello()) throw Error(fmt::format("{} does not speak kheat's protocol", daemon));
  }

  // True if the chunk completes an answer.
  bool take(const v1::Chunk& chunk, Message& into) {
    if (answer.size() + chunk.data().size() > kLargestAnswer) {
      throw Error("the answer is too large", "it is more than 2 GB", "narrow the range");
    }
    answer += chunk.data();
    if (!chunk.last()) return false;
    if (!into.ParseFromString(std::exchange(answer, {}))) {
      throw Error("cannot read the daemon's answer",
                  "it is not a " + std::string(into.GetTypeName()));
    }
    return true;
  }
};

Connection::Connection(const std::string& socket_path)
    : Connection(connect_to(socket_path), "kheatd at " + socket_path, Patience{}) {}

Connection::Connection(UniqueFd socket, std::string daemon, Patience patience)
    : state_(std::make_unique<State>()) {
  state_->daemon = std::move(daemon);
  state_->socket = std::move(socket);
  state_->patience = patience;
  limit_sending(descriptor());
  state_->shake_hands();
}

Connection::~Connection() = default;

int Connection::descriptor() const { return state_->socket.get(); }

void Connection::cancel() {
  if (!std::exchange(state_->open, false)) return;
  v1::Envelope cancel;
  cancel.set_id(state_->request);
  cancel.mutable_cancel();
  state_->write(cancel);
}

void Connection::send(const Message& request) {
  cancel();
  state_->answer.clear();
  state_->open = true;
  state_->last_sign_of_life = mono_now();
  state_->write(request_envelope(++state_->request, request));
}

void Connection::finish() {
  if (!state_->open) return;
  v1::Envelope finish;
  finish.set_id(state_->request);
  finish.mutable_finish();
  state_->write(finish);
}

Connection::Progress Connection::receive(Message& answer) {
  while (state_->open) {
    const std::optional<v1::Envelope> envelope = state_->read();
    if (!envelope) {
      state_->check_pulse();
      return Progress::waiting;
    }
    if (envelope->id() != state_->request && envelope->id() != 0) continue;
    if (envelope->has_chunk() && state_->take(envelope->chunk(), answer)) return Progress::answered;
    if (envelope->has_gap()) {
      tell(fmt::format("gap: the answers from {} to {} were read too slowly, and are left out",
                       format_rfc3339(wall_from_ns(envelope->gap().from_unix_ns())),
                       format_rfc3339(wall_from_ns(envelope->gap().to_unix_ns()))));
    }
    if (envelope->has_end() || envelope->has_failure()) state_->open = false;
    if (envelope->has_failure()) throw_failure(envelope->failure());
  }
  return Progress::ended;
}

void Connection::ask(const Message& request, Message& answer) {
  send(request);
  for (Progress progress{}; (progress = receive(answer)) != Progress::ended;) {
    if (progress == Progress::waiting) wait_readable(descriptor());
  }
}

}  // namespace kheat
