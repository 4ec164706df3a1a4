#include "client/connection/connection.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "client/output/output.h"
#include "common/time.h"
#include "common/unique_fd.h"
#include "proto/framing.h"

namespace kheat {
namespace {

// Protobuf parses no more.
constexpr std::size_t kLargestAnswer = 2'000'000'000;
constexpr Nanos kHandshakeLimit = 10 * kSecond;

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
  // This bounds connect() too, which waits while a stopped daemon's backlog is full.
  const timeval patience{.tv_sec = kHandshakeLimit / kSecond};
  if (!socket ||
      setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
      connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_cannot_connect(path, errno);
  }
  return socket;
}

// False if the time ran out.
bool wait_readable(int descriptor, int milliseconds) {
  pollfd wanted{.fd = descriptor, .events = POLLIN};
  return poll(&wanted, 1, milliseconds) != 0;
}

}  // namespace

struct Connection::State {
  std::string path;
  UniqueFd socket;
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
        throw Disconnected(fmt::format("lost the connection to kheatd at {}", path),
                           "the daemon stopped, or hung up", "see why with journalctl -u kheatd");
      }
      reader.feed({buffer.data(), static_cast<std::size_t>(got)});
    }
  }

  void shake_hands() {
    write(hello_envelope());
    const MonoTime deadline = mono_now() + kHandshakeLimit;
    std::optional<v1::Envelope> reply;
    while (!(reply = read())) {
      const Nanos left = deadline - mono_now();
      if (left <= 0 || !wait_readable(socket.get(), static_cast<int>(left / kMillisecond) + 1)) {
        throw Disconnected(fmt::format("kheatd at {} does not answer", path),
                           fmt::format("it said nothing for {}", format_duration(kHandshakeLimit)),
                           "check it with systemctl status kheatd");
      }
    }
    if (reply->has_failure()) throw_failure(reply->failure());
    if (!reply->has_hello()) throw Error(fmt::format("{} is not kheatd's socket", path));
  }

  // True if the chunk completes an answer.
  bool take(const v1::Chunk& chunk, Message& into) {
    if (answer.size() + chunk.data().size() > kLargestAnswer) {
      throw Error("the answer is too large", "it is more than 2 GB", "narrow the range");
    }
    answer += chunk.data();
    if (!chunk.last()) return false;
    if (!into.ParseFromString(std::exchange(answer, {}))) {
      throw Error("cannot read the daemon's answer", "it is not a " + into.GetTypeName());
    }
    return true;
  }
};

Connection::Connection(const std::string& socket_path) : state_(std::make_unique<State>()) {
  state_->path = socket_path;
  state_->socket = connect_to(socket_path);
  state_->shake_hands();
}

Connection::~Connection() = default;

int Connection::descriptor() const { return state_->socket.get(); }

void Connection::send(const Message& request) {
  if (state_->open) {
    v1::Envelope cancel;
    cancel.set_id(state_->request);
    cancel.mutable_cancel();
    state_->write(cancel);
  }
  state_->answer.clear();
  state_->open = true;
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
    if (!envelope) return Progress::waiting;
    if (envelope->id() != state_->request && envelope->id() != 0) continue;
    if (envelope->has_chunk() && state_->take(envelope->chunk(), answer)) return Progress::answered;
    if (envelope->has_gap()) {
      tell(fmt::format("gap: the answers from {} to {} were read too slowly, and are left out",
                       format_rfc3339(envelope->gap().from_unix_ns()),
                       format_rfc3339(envelope->gap().to_unix_ns())));
    }
    if (envelope->has_end() || envelope->has_failure()) state_->open = false;
    if (envelope->has_failure()) throw_failure(envelope->failure());
  }
  return Progress::ended;
}

void Connection::ask(const Message& request, Message& answer) {
  send(request);
  for (Progress progress{}; (progress = receive(answer)) != Progress::ended;) {
    if (progress == Progress::waiting) wait_readable(descriptor(), -1);
  }
}

}  // namespace kheat
