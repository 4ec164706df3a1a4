#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/output/coverage.h"
#include "client/output/topics.h"
#include "client/output/why_text.h"
#include "kheat/v1/why.pb.h"

namespace kheat {
namespace {

WhySource source_of_findings(const Invocation& invocation) {
  WhySource source{.has_history = !invocation.has("--standalone"),
                   .ends_early = invocation.has("--until")};
  if (invocation.has("--standalone")) source.options.emplace_back("--standalone");
  for (const char* option : {"--socket", "--file", "--host", "--pid"}) {
    for (const std::string& value : invocation.values(option)) {
      source.options.insert(source.options.end(), {option, value});
    }
  }
  return source;
}

int run_why(Invocation& invocation) {
  auto request = invocation.request<v1::WhyRequest>();
  request.set_limit(invocation.limit(3));
  const WhySource source = source_of_findings(invocation);
  return invocation.show<v1::WhyAnswer>(request, [&](const v1::WhyAnswer& answer) {
    return framed(answer.coverage(), why_text(answer, source, wall_now()),
                  {.kernel_code = kernel_share_matters(
                       answer.kernel_cores(), answer.kernel_cores() + answer.user_cores())});
  });
}

}  // namespace

Command why_command() {
  return {
      .name = "why",
      .summary = "What is wrong, who causes it, and what to try",
      .details =
          "Looks for known kinds of trouble in the kernel, such as reclaim, lock contention, a "
          "fork storm, a CPU quota or a busy module, and shows the worst first. Each finding has "
          "its cost beside the usual one, when it began, who causes it and who suffers, what "
          "changed just before, the evidence, and the command that goes deeper. 100% is one "
          "CPU.\n\n"
          "Over a long range it shows each kind's worst episode. A healthy host gets \"Nothing is "
          "wrong\", and where its time goes.",
      .takes = kView,
      .examples = {{"kheat why", "the last 10 s"},
                   {"kheat why --since 02:00 --until 04:00", "what went wrong last night"},
                   {"kheat why --cgroup nginx.service", "only what concerns one service"},
                   {"kheat why --file incident.kheat", "a recording from another machine"}},
      .run = run_why,
  };
}

}  // namespace kheat
