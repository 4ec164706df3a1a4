#include "common/privilege.h"

#include <fmt/format.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "common/error.h"

namespace kheat {

Identity identity_of(const std::string& user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr && user == "nobody") return {};
  if (found == nullptr) throw Error(fmt::format("there is no user \"{}\"", user));
  if (found->pw_uid == 0) throw Error(fmt::format("user \"{}\" is root", user));
  return {found->pw_uid, found->pw_gid};
}

Dropped drop_privilege(const Identity& identity) {
  const auto [uid, gid] = identity;
  if (::geteuid() == 0 && (::setgroups(0, nullptr) != 0 || ::setresgid(gid, gid, gid) != 0 ||
                           ::setresuid(uid, uid, uid) != 0)) {
    return Dropped::not_the_user;
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  // While it is dumpable, its user's other processes can read its memory.
  const bool dropped = ::syscall(SYS_capset, &header, none.data()) == 0 &&
                       ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                       ::prctl(PR_SET_DUMPABLE, 0) == 0;
  return dropped ? Dropped::all : Dropped::not_the_capabilities;
}

}  // namespace kheat
