#include "daemon/helper/protocol/messages.h"

#include "daemon/helper/protocol/wire.h"

namespace kheat::user {

bool is_recorded_build(std::string_view actual, std::string_view recorded) {
  constexpr std::size_t kLongestRecorded = 40;
  actual = actual.substr(0, kLongestRecorded);
  return !actual.empty() && recorded.starts_with(actual) &&
         recorded.find_first_not_of('0', actual.size()) == std::string_view::npos;
}

std::string encode(const Numbered<Request>& request) { return to_wire(request); }
std::string encode(const Numbered<Reply>& reply) { return to_wire(reply); }

std::optional<Numbered<Request>> decode_request(std::string_view bytes) {
  return from_wire<Numbered<Request>>(bytes);
}

std::optional<Numbered<Reply>> decode_reply(std::string_view bytes) {
  return from_wire<Numbered<Reply>>(bytes);
}

}  // namespace kheat::user
