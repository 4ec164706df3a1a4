#include <fcntl.h>
#include <fmt/format.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <future>
#include <set>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/base/byte_reader.h"
#include "daemon/kernel/modules/module_uses.h"
#include "daemon/kernel/mounts.h"

namespace kheat {
namespace {

std::string_view after_padded(std::string_view bytes, std::size_t size) {
  return bytes.substr(std::min<std::size_t>(bytes.size(), NLMSG_ALIGN(size)));
}

// Empty if there is none of this type.
std::string_view netlink_attribute(std::string_view attributes, unsigned type) {
  for (;;) {
    const auto header = ByteReader(attributes).read<rtattr>();
    if (header.rta_len < sizeof header) return {};
    if ((header.rta_type & NLA_TYPE_MASK) == type) {
      return attributes.substr(sizeof header, header.rta_len - sizeof header);
    }
    attributes = after_padded(attributes, header.rta_len);
  }
}

std::string text_attribute(std::string_view attributes, unsigned type) {
  return std::string(ByteReader(netlink_attribute(attributes, type)).text());
}

// False once the list has ended.
bool take_link_messages(std::string_view messages, const std::string& where, KindsInUse& links) {
  for (;;) {
    const auto header = ByteReader(messages).read<nlmsghdr>();
    if (header.nlmsg_len < sizeof header) return true;
    if (header.nlmsg_type == NLMSG_DONE) return false;
    if (header.nlmsg_type == NLMSG_ERROR) throw Error("the kernel refuses to list them");
    const std::string_view attributes =
        after_padded(messages.substr(0, header.nlmsg_len), sizeof header + sizeof(ifinfomsg));
    const std::string kind =
        text_attribute(netlink_attribute(attributes, IFLA_LINKINFO), IFLA_INFO_KIND);
    if (!kind.empty()) {
      links.by_kind[kind].push_back(text_attribute(attributes, IFLA_IFNAME) + where);
    }
    messages = after_padded(messages, header.nlmsg_len);
  }
}

// Of the namespace that this thread is in.
void add_links_here(const std::string& where, KindsInUse& links) {
  const UniqueFd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  struct {
    nlmsghdr header;
    ifinfomsg link;
  } request{};
  request.header = {sizeof request, RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP};
  if (!socket || ::send(socket.get(), &request, sizeof request, 0) < 0) {
    throw Error(errno_text(errno));
  }
  std::string buffer(64U << 10U, '\0');
  for (bool more = true; more;) {
    const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket.get(), buffer.data(), buffer.size(), 0));
    if (size <= 0) throw Error(errno_text(errno));
    more = take_link_messages({buffer.data(), static_cast<std::size_t>(size)}, where, links);
  }
}

struct NetworkNamespace {
  std::string path;
  std::string where;  // how a link's name says that it is in there; empty for the daemon's own
};

std::vector<NetworkNamespace> network_namespaces(unsigned& hidden) {
  std::vector<NetworkNamespace> found{{"/proc/self/ns/net", ""}};
  for (const Mount& mount : list_mounts("")) {
    if (mount.type != "nsfs" || !mount.source.starts_with("net:")) continue;
    found.push_back({fmt::format("{}/root{}", mount.process, mount.path),
                     fmt::format(" (netns {})", mount.path.substr(mount.path.rfind('/') + 1))});
  }
  for (const std::string& process : processes_by_namespace("", "net", hidden)) {
    found.push_back({process + "/ns/net",
                     fmt::format(" (netns of pid {})", process.substr(process.rfind('/') + 1))});
  }
  return found;
}

// A user can mount anything over a namespace's path, and opening a device has effects.
UniqueFd open_namespace(const std::string& path, dev_t namespaces, std::set<ino_t>& visited) {
  const UniqueFd found(::open(path.c_str(), O_PATH | O_CLOEXEC));
  struct statx status {};
  if (::statx(found.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) != 0 ||
      makedev(status.stx_dev_major, status.stx_dev_minor) != namespaces ||
      !visited.insert(status.stx_ino).second) {
    return {};
  }
  return UniqueFd(
      ::open(fmt::format("/proc/self/fd/{}", found.get()).c_str(), O_RDONLY | O_CLOEXEC));
}

// It leaves its thread in another namespace.
KindsInUse visit_network_namespaces() {
  KindsInUse links;
  unsigned hidden = 0;
  struct stat own {};
  ::stat("/proc/self/ns/net", &own);
  std::set<ino_t> visited;
  for (const NetworkNamespace& space : network_namespaces(hidden)) {
    const UniqueFd handle = open_namespace(space.path, own.st_dev, visited);
    try {
      if (!space.where.empty()) {
        if (!handle) continue;
        if (::setns(handle.get(), CLONE_NEWNET) != 0) throw Error(errno_text(errno));
      }
      add_links_here(space.where, links);
    } catch (const Error& error) {
      links.doubt = fmt::format("network links{} cannot be listed: {}", space.where, error.what());
    }
  }
  if (hidden > 0) links.doubt = "kheatd may not look at the network namespace of every process";
  return links;
}

}  // namespace

KindsInUse list_network_links() {
  return std::async(std::launch::async, visit_network_namespaces).get();
}

}  // namespace kheat
