#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kheat {

// What a request held that must not be shown. A server may repeat any of it in an error, and status
// shows errors to users who may not read the configuration.
class Secrets {
 public:
  void add(std::string_view secret);
  // Also as one piece, since a password may be mostly punctuation.
  void add_whole(std::string_view secret);
  // Its path and the values in its query.
  void add_url(std::string_view url);

  // The start of a server's message as one printable line, with the secrets masked. Empty if the
  // URL has a password, which the server could repeat in base64.
  std::string mask(std::string_view message) const;

 private:
  // Words and not whole secrets, since a server that repeats one may escape its punctuation.
  std::vector<std::string> words_;
  bool has_login_ = false;
};

}  // namespace kheat
