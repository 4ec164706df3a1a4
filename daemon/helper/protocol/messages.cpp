#include "daemon/helper/protocol/messages.h"

#include "daemon/helper/protocol/wire.h"

namespace kheat::user {

std::string encode(const Numbered<Request>& request) { return to_wire(request); }
std::string encode(const Numbered<Reply>& reply) { return to_wire(reply); }

std::optional<Numbered<Request>> decode_request(std::string_view bytes) {
  return from_wire<Numbered<Request>>(bytes);
}

std::optional<Numbered<Reply>> decode_reply(std::string_view bytes) {
  return from_wire<Numbered<Reply>>(bytes);
}

}  // namespace kheat::user
