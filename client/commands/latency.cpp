#include <fmt/format.h>

#include "client/commands/commands.h"
#include "client/commands/traced_view.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kStacksPerWaitRow = 3;

int run_interrupts(Invocation& invocation) {
  for (const char* option : {"--all", "--cause", "--stacks", "--threshold"}) {
    if (!invocation.has(option)) continue;
    throw UsageError(fmt::format("cannot use {} with --irq", option), "it is about waits",
                     "leave one out");
  }
  auto request = invocation.request<v1::InterruptsRequest>();
  request.set_by(invocation.value("--by"));
  request.set_limit(invocation.limit(20));
  return show_trace(invocation, "irq", request, interrupts_text);
}

int run_latency(Invocation& invocation) {
  if (invocation.has("--irq")) return run_interrupts(invocation);
  auto request = invocation.request<v1::LatencyRequest>();
  request.set_by(invocation.value("--by"));
  request.set_limit(invocation.limit(15));
  request.set_all(invocation.has("--all"));
  if (invocation.json() || invocation.has("--stacks")) request.set_stacks(kStacksPerWaitRow);
  for (const std::string& glob : invocation.values("--cause")) request.add_causes(valid_utf8(glob));
  std::optional<Nanos> threshold;
  if (invocation.has("--threshold")) {
    threshold = parse_duration(invocation.value("--threshold"));
    request.set_threshold_ns(threshold->count());
  }
  return show_trace(invocation, "latency", request, latency_text, threshold);
}

}  // namespace

Command latency_command() {
  return {
      .name = "latency",
      .summary = "Why threads waited, who is blocked, and time in interrupts",
      .details =
          "Times each wait of each thread, and names its cause: a disk read, fsync, a page "
          "fault, a lock, a pipe, the network, a cgroup's quota, or the lack of a free CPU. "
          "Threads that are still "
          "waiting at the end are listed, also if they blocked long before.\n\n"
          "Waits are traced only while someone asks, so the default range is the next 10 s. "
          "Where kheatd is configured to keep the trace on, it is the last 10 s.",
      .takes = kView,
      .options = {{"--by",
                   "WHAT",
                   "what a row is (--irq takes only the last three)",
                   {"cause", "process", "thread", "module", "handler", "cpu"}},
                  {"--cause", "GLOB", "only waits of this cause", {}, 0, true},
                  {"--stacks", "", "show where threads waited"},
                  {"--all", "", "count deliberate sleeps and idle threads too"},
                  {"--threshold", "TIME",
                   "shorter waits are counted without a cause; 50us by default"},
                  {"--irq", "", "time interrupt handlers instead"}},
      .examples = {{"kheat latency --by process --for 30s", "who waits, and for what"},
                   {"kheat latency --pid 4242 --cause fsync --stacks", "where one process syncs"},
                   {"kheat latency --irq --cpu 3", "what disturbs an isolated core"},
                   {"sudo kheat --standalone latency -- make", "one command and its children"}},
      .run = run_latency,
  };
}

}  // namespace kheat
