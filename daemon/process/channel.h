#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/unique_fd.h"

// Messages with descriptors, over a SOCK_SEQPACKET socket. Several processes may send on one end.
namespace kheat {

using Descriptors = std::vector<UniqueFd>;

inline constexpr std::size_t kLargestMessage = 8U << 20U;

struct Packet {
  std::string bytes;  // empty: the other end is gone
  Descriptors descriptors;
};

// False, with errno set, if it was not sent. At most three descriptors.
bool send_packet(int socket, std::string_view bytes, const Descriptors& descriptors);

// Nothing if the socket does not block and has no message.
std::optional<Packet> receive_packet(int socket);

}  // namespace kheat
