#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "common/nobody.h"

namespace kheat {

struct Identity {
  uid_t uid = kNobody;
  gid_t gid = kNobody;
};

// May wait for the user database. Throws Error if there is no such user, or it is root.
Identity identity_of(const std::string& user);

enum class Dropped : std::uint8_t { all, not_the_user, not_the_capabilities };

// Gives up every capability and every way to gain one. Root also becomes `identity`; any other
// user stays who it is. Unless the result is `all`, errno says why, and the process must end
// without doing its work.
//
// Async-signal-safe, so it may run between fork and exec. It clears PR_SET_PDEATHSIG.
[[nodiscard]] Dropped drop_privilege(const Identity& identity);

}  // namespace kheat
