// What kheat reads: its command line, and the requests to `kheat web`.
#include "client/cli/command_line.h"
#include "client/commands/commands.h"
#include "client/time_spec.h"
#include "client/web/access.h"
#include "client/web/page_requests.h"
#include "common/text.h"
#include "common/units.h"
#include "kheat/v1/common.pb.h"
#include "tests/fuzz/inputs.h"

namespace kheat::fuzz {
namespace {

// One word on each line. It asks for no range, since that can start a daemon.
void read_command_line(std::string_view input) {
  const std::vector<std::string_view> words = split(input, '\n');
  const Invocation invocation(
      parse_command_line({words.begin(), words.end()}, all_commands()).arguments);
  try_each([&] { invocation.filter(); }, [&] { invocation.events(); },
           [&] { invocation.limit(20); }, [&] { invocation.duration("--for"); });
}

void read_quantity(std::string_view input) {
  const WallTime now = wall_from_ns(1'798'167'600'000'000'000);
  try_each([&] { parse_moment(input, now); }, [&] { doubt_about_moment(input); },
           [&] { parse_stretch(input, now); }, [&] { parse_duration_up_to(input, kDay); },
           [&] { require(parse_duration(input) >= Nanos{}); }, [&] { parse_listen_address(input); },
           [&] {
             const std::vector<unsigned> cpus = parse_cpu_list(input);
             require(parse_cpu_list(format_cpu_list(cpus)) == cpus);
           });
}

// The target, and then the headers Authorization, Host and Origin. Beast divides a request so.
void read_http_request(std::string_view input) {
  const HttpHead head{"GET", take_line(input), take_line(input), take_line(input),
                      take_line(input)};
  const HttpRequest request = parse_target(head.target);
  require(valid_utf8(request.path) == request.path);
  refusal_of(head, request, {"0123456789abcdef", {"127.0.0.1", 9478}, "db1"});
  page_request(request.path, request);
}

}  // namespace

std::map<std::string_view, Entry> entries() {
  return {{"command_line", read_command_line},
          {"quantity", read_quantity},
          {"http_request", read_http_request}};
}

}  // namespace kheat::fuzz
