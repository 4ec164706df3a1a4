#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/commands/measured_view.h"
#include "client/output/coverage.h"
#include "client/output/module_text.h"
#include "client/output/profile_tables.h"
#include "client/output/topics.h"
#include "common/text.h"

namespace kheat {
namespace {

std::string format_modules(const v1::ModulesAnswer& answer, const v1::Filter& filter) {
  const Topics topics = topics_of(answer, filter);
  if (answer.rows().empty()) {
    return framed(answer.coverage(),
                  answer.coverage().has_measure()
                      ? nothing_matched(answer.coverage())
                      : "No sample that matches was taken in the kernel.\n",
                  topics);
  }
  return framed(answer.coverage(),
                modules_table(answer, wall_now()).text() + omitted_note(answer.omitted()) +
                    builtins_note(answer),
                topics);
}

int run_module_detail(Invocation& invocation) {
  auto request = invocation.request<v1::ModuleRequest>();
  request.set_name(valid_utf8(invocation.value("NAME")));
  request.set_limit(invocation.limit(8));
  request.set_trend_steps(60);
  return show_measure<v1::ModuleAnswer>(invocation, request, module_text);
}

int run_unused_modules(Invocation& invocation) {
  auto request = invocation.request<v1::UnusedModulesRequest>();
  if (invocation.has("NAME")) {
    request.mutable_filter()->add_modules(valid_utf8(invocation.value("NAME")));
  }
  request.set_limit(invocation.limit(0));
  return invocation.show<v1::UnusedModulesAnswer>(request, unused_modules_text);
}

int run_modules(Invocation& invocation) {
  if (invocation.has("--unused")) return run_unused_modules(invocation);
  if (invocation.has("NAME")) return run_module_detail(invocation);
  auto request = invocation.request<v1::ModulesRequest>();
  request.set_limit(invocation.limit(30));
  request.set_trend_steps(invocation.json() ? 0 : 10);
  return show_measure<v1::ModulesAnswer>(invocation, request, [&](const v1::ModulesAnswer& answer) {
    return format_modules(answer, request.filter());
  });
}

}  // namespace

Command modules_command() {
  return {
      .name = "modules",
      .summary = "What each kernel module and BPF program costs",
      .details =
          "CHARGED is a module's own code and the core kernel work that it asks for; the "
          "column adds up to all kernel time. SELF is its own code alone, and TOTAL is the "
          "time in which it is anywhere on the stack. 100% is one CPU. Drivers and file systems "
          "that are built into the kernel are indented below vmlinux.\n\n"
          "With NAME, shows one in depth: its cost over time, how it is entered, the core work "
          "that it asks for, who it works for, and what it is. KIND:NAME picks among equal "
          "names.\n\n"
          "--unused lists the loaded modules that no sample met, with the most that each could "
          "have cost, and looks for their holders, devices, network links and mounts. It unloads "
          "nothing.",
      .takes = kView | kMeasure,
      .arguments = {{"NAME", "a module, built-in, BPF program or trampoline", false}},
      .options = {{"--unused", "", "the modules without samples, and what uses them"}},
      .examples = {{"kheat modules", "the last 10 s"},
                   {"kheat modules --since 03:00 --until 03:10 --context softirq",
                    "what was busy in soft interrupts last night"},
                   {"kheat modules xfs --since 1h", "what xfs was doing, and for whom"},
                   {"sudo kheat modules -e skb:kfree_skb", "which module drops packets"},
                   {"kheat modules --unused --since 24h", "candidates for trimming a host"}},
      .run = run_modules,
  };
}

}  // namespace kheat
