#include "client/cli/command.h"

#include <algorithm>

namespace kheat {
namespace {

OptionGroup range_options(unsigned takes) {
  OptionGroup group{"Range", {}};
  if ((takes & kRange) != 0) {
    group.options = {
        {"--since", "TIME", "start here: 90s, 5m, 03:00, yesterday, 2026-12-25 03:00"},
        {"--until", "TIME", "stop before this (default: now)"},
        {"--for", "DURATION", "sample for this long, and then answer"},
    };
  }
  if ((takes & kFollow) != 0) {
    group.options.push_back({"--follow", "", "answer again and again, until Ctrl-C", {}, 'f'});
    group.options.push_back({"--interval", "DURATION", "with --follow: how often; 1s or more"});
  }
  return group;
}

OptionGroup filter_options() {
  return {
      "Filters (repeat one to match any of its values)",
      {
          {"--module",
           "[KIND:]GLOB",
           "samples charged to such a module or built-in",
           {},
           'm',
           true},
          {"--subsystem",
           "NAME",
           "kernel samples of this subsystem, such as memory, network, filesystem, block or "
           "scheduler",
           {},
           0,
           true},
          {"--syscall",
           "GLOB",
           "kernel samples in this system call, or in '[page fault]'",
           {},
           0,
           true},
          {"--function", "GLOB", "samples with such a function anywhere on the stack", {}, 0, true},
          {"--pid",
           "PID",
           "samples of this process; with --standalone, record only it and "
           "its descendants",
           {},
           'p',
           true},
          {"--comm", "GLOB", "threads or processes of this name", {}, 0, true},
          {"--cgroup", "GLOB", "this cgroup, unit or container, and those below it", {}, 0, true},
          {"--container", "GLOB", "containers of this name", {}, 0, true},
          {"--pod", "GLOB", "pods of this name", {}, 0, true},
          {"--host", "GLOB", "with recordings of several hosts: those of this name", {}, 0, true},
          {"--cpu", "LIST", "these CPUs, such as 0-3,8", {}, 0, true},
          {"--context",
           "CONTEXT",
           "samples in this context",
           {"user", "syscall", "kthread", "softirq", "hardirq", "guest"},
           0,
           true},
          {"--kernel", "", "samples in the kernel"},
          {"--user", "", "samples in user code"},
      }};
}

OptionGroup source_options(unsigned takes) {
  OptionGroup group{
      "Source (default: the service)",
      {
          {"--socket", "PATH",
           "the daemon's socket (default: $KHEAT_SOCKET, or /run/kheat/kheat.sock)"},
          {"--file",
           "RECORDING",
           "read recordings, with no daemon and no privilege; HOST=RECORDING names its host",
           {},
           0,
           true},
          {"--salvage", "", "with --file: read what is whole of a damaged recording"},
          {"--standalone", "", "sample with a private daemon; needs root"},
          {"--frequency", "HZ", "with --standalone: samples per second and CPU (default: 99)"},
      }};
  if ((takes & kFilters) == 0) {
    group.options.push_back({"--pid",
                             "PID",
                             "with --standalone: record only this process and its descendants",
                             {},
                             'p'});
  }
  return group;
}

}  // namespace

std::vector<OptionGroup> shared_options(unsigned takes) {
  OptionGroup output{"Output", {}};
  if ((takes & kLimit) != 0) {
    output.options.push_back(
        {"--limit", "N", "at most N rows; 0: all, as is the default with --json", {}, 'n'});
  }
  if ((takes & kInline) != 0) {
    output.options.push_back(
        {"--inline", "", "show inlined functions, where there is debug information"});
  }
  if ((takes & kJson) != 0) {
    output.options.push_back({"--json", "", "one JSON object per answer, on one line"});
  }
  const OptionGroup measure{
      "What is measured",
      {{"--event",
        "NAME",
        "a perf event or tracepoint, such as page-faults; see kheat events --list",
        {},
        'e',
        true},
       {"--measure", "NAME", "cpu (the default), waits, interrupts, vm-exits or locks"},
       {"--off-cpu", "", "the time that threads waited: --measure waits"},
       {"--all", "", "with waits, deliberate sleeps and idle threads too"}}};
  std::vector<OptionGroup> groups{
      range_options(takes), (takes & kMeasure) != 0 ? measure : OptionGroup{},
      (takes & kFilters) != 0 ? filter_options() : OptionGroup{}, output, source_options(takes)};
  std::erase_if(groups, [](const OptionGroup& group) { return group.options.empty(); });
  return groups;
}

std::vector<OptionGroup> options_of(const Command& command) {
  std::vector<OptionGroup> groups = shared_options(command.takes);
  // A command's own option takes the place of a shared one, and of its letter.
  for (OptionGroup& group : groups) {
    for (const Option& own : command.options) {
      std::erase_if(group.options, [&](const Option& shared) { return shared.name == own.name; });
      for (Option& shared : group.options) {
        if (shared.letter == own.letter) shared.letter = 0;
      }
    }
  }
  groups.insert(groups.begin(), {"Options", command.options});
  std::erase_if(groups, [](const OptionGroup& group) { return group.options.empty(); });
  return groups;
}

std::string usage_of(const Command& command) {
  std::string usage = "kheat " + command.name + " [OPTIONS]";
  for (const Argument& argument : command.arguments) {
    usage += argument.required ? ' ' + argument.name : " [" + argument.name + ']';
  }
  return (command.takes & kWorkload) != 0 ? usage + " [-- COMMAND...]" : usage;
}

}  // namespace kheat
