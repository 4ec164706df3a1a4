#include <fmt/format.h>
#include <grp.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/output/output.h"
#include "client/web/page_requests.h"
#include "client/web/web_server.h"
#include "common/privilege.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

// Root becomes nobody in the group kheat, and the service is then asked with those rights. The
// connection to any other daemon stays as it was made.
void give_up_root(Invocation& invocation) {
  Identity identity = identity_of("nobody");
  const group* service = getgrnam("kheat");
  if (service != nullptr) identity.gid = service->gr_gid;
  if (drop_privilege(identity) != Dropped::all) {
    throw Error("cannot give up privileges", errno_text(errno),
                "run kheat web as a member of the group kheat, and not as root");
  }
  if (service != nullptr && invocation.asks_service()) invocation.disconnect();
}

void announce(const WebAccess& access, std::uint16_t port, const std::string& fragment) {
  const std::string& host = access.address.host;
  const std::string reached = host == "0.0.0.0" || host == "::"
                                  ? fmt::format("{}:{}", access.host_name, port)
                                  : describe({host, port});
  print(fmt::format("http://{}/?token={}{}\n", reached, access.token, fragment));
  tell("Open that address in a browser. Whoever has it can read these profiles. Ctrl-C stops.");
  tell(is_loopback(access.address)
           ? fmt::format("From another machine, first run: ssh -L {}:{} {}", port, reached,
                         printable(access.host_name))
           : "warning: this is plain HTTP, so the network sees the token and the profiles; "
             "ssh -L to the default address is safer");
}

int run_web(Invocation& invocation) {
  utsname machine{};
  uname(&machine);
  const WebAccess access{new_token(), parse_listen_address(invocation.value("--listen", "0")),
                         machine.nodename};
  invocation.keep_history();
  const std::string fragment = opening_fragment(invocation);
  // A daemon that is not there, or is too old to have the page, is reported here and not later.
  invocation.connection().ask<v1::ExportAnswer>(page_request("page", {}));
  serve_web(invocation, access, [&](std::uint16_t port) {
    give_up_root(invocation);
    announce(access, port, fragment);
  });
  return 0;
}

}  // namespace

Command web_command() {
  return {
      .name = "web",
      .summary = "Browse history in a browser",
      .details =
          "Prints an address, and serves the page of the HTML report there until Ctrl-C. The page "
          "opens on the findings and a timeline of all history. Drag to zoom, follow the present, "
          "compare two spans, choose any measure or filter, and annotate any function.\n\n"
          "It listens on loopback, asks for the token in its address, and only reads: it turns on "
          "no "
          "trace or event. Started as root, it serves as the user nobody. The range, measure and "
          "filters given here are those that the page opens on.",
      .takes = kMeasure | kInline | kFilters,
      .options = {{"--listen", "ADDRESS",
                   "a port, or an address and a port (default: any free port on loopback)"},
                  {"--since", "TIME", "open on the time from here (default: all of history)"},
                  {"--until", "TIME", "and up to here"}},
      .examples = {{"kheat web", "the service's history"},
                   {"kheat web --listen 9478 --since yesterday", "on a port that ssh -L forwards"},
                   {"kheat web --file night.kheat", "a recording"}},
      .run = run_web,
  };
}

}  // namespace kheat
