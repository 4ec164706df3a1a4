#include "daemon/process/channel.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "daemon/base/mapped_bytes.h"

namespace kheat {
namespace {

constexpr std::size_t kMostDescriptors = 4;
constexpr std::size_t kLargestDatagram = 32U << 10U;

// The first byte of a datagram says where the message is.
constexpr char kInline = 'i';
constexpr char kInLastDescriptor = 'd';

struct alignas(cmsghdr) ControlSpace {
  std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

Descriptors descriptors_in(msghdr& message) {
  Descriptors descriptors;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return descriptors;
  for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(header) + at, sizeof descriptor);
    descriptors.emplace_back(descriptor);
  }
  return descriptors;
}

bool send_datagram(int socket, char form, std::string_view bytes, const std::vector<int>& fds) {
  std::array<iovec, 2> content{{{&form, 1}, {const_cast<char*>(bytes.data()), bytes.size()}}};
  msghdr message{.msg_iov = content.data(), .msg_iovlen = content.size()};
  ControlSpace control;
  if (!fds.empty()) {
    const std::size_t size = fds.size() * sizeof(int);
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(header), fds.data(), size);
  }
  return TEMP_FAILURE_RETRY(::sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

}  // namespace

bool send_packet(int socket, std::string_view bytes, const Descriptors& descriptors) {
  if (bytes.size() > kLargestMessage || descriptors.size() >= kMostDescriptors) {
    errno = EMSGSIZE;
    return false;
  }
  std::vector<int> fds;
  for (const UniqueFd& descriptor : descriptors) fds.push_back(descriptor.get());
  if (bytes.size() < kLargestDatagram) return send_datagram(socket, kInline, bytes, fds);
  const UniqueFd file(::memfd_create("kheat", MFD_CLOEXEC));
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return false;
  fds.push_back(file.get());
  return send_datagram(socket, kInLastDescriptor, {}, fds);
}

std::optional<Packet> receive_packet(int socket) {
  std::array<char, kLargestDatagram> buffer;
  iovec content{buffer.data(), buffer.size()};
  ControlSpace control;
  msghdr message{.msg_iov = &content,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = control.bytes.size()};
  const ssize_t size = TEMP_FAILURE_RETRY(::recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  if (size <= 0) return Packet{};
  Packet packet{{buffer.data() + 1, static_cast<std::size_t>(size - 1)}, descriptors_in(message)};
  if (buffer[0] == kInLastDescriptor && !packet.descriptors.empty()) {
    packet.bytes = read_whole(packet.descriptors.back().get(), kLargestMessage);
    packet.descriptors.pop_back();
  }
  return packet;
}

}  // namespace kheat
