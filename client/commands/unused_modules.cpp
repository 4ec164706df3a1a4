#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "client/cli/command.h"
#include "client/cli/invocation.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/table.h"
#include "common/text.h"
#include "kheat/v1/module.pb.h"

namespace kheat {
namespace {

// "held by a, b; links veth0".
std::string uses_in_words(const v1::UnusedModule& row) {
  constexpr int kMostNamed = 3;
  std::vector<std::string> uses;
  const auto add = [&](std::string_view label, const auto& names) {
    if (names.empty()) return;
    const int named = std::min(names.size(), kMostNamed);
    uses.push_back(
        fmt::format("{} {}{}", label, fmt::join(names.begin(), names.begin() + named, ", "),
                    names.size() > named ? fmt::format(" and {} more", names.size() - named) : ""));
  };
  add("held by", row.holders());
  add("devices", row.devices());
  add("links", row.links());
  add("mounts", row.mounts());
  if (row.references() > 0) uses.push_back(count_of(row.references(), "reference"));
  return uses.empty() ? row.reason() : fmt::format("{}", fmt::join(uses, "; "));
}

std::string format_unused_modules(const v1::UnusedModulesAnswer& answer) {
  const std::string loaded = count_of(answer.loaded(), "loaded module");
  if (answer.rows().empty()) {
    return framed(answer.coverage(), fmt::format("Of {}, none is without samples.\n", loaded));
  }
  Table table({{"MODULE"}, {"VERDICT"}, {.title = "WHY", .shrinks = true}});
  for (const v1::UnusedModule& row : answer.rows()) {
    table.add({row.name(), row.verdict(), uses_in_words(row)});
  }
  const std::string summary = fmt::format(
      "Without samples: {} of {}. Each used less than {:.3g}% of one CPU, with 95% confidence; a "
      "longer range lowers that bound.",
      answer.rows_size() + answer.omitted(), loaded, 100 * answer.rows(0).at_most_cores());
  return framed(
      answer.coverage(),
      fmt::format("{}\n{}{}\n{}", wrap(summary), table.text(), omitted_note(answer.omitted()),
                  wrap("\"No use found\" is no proof that a module can go: some are "
                       "needed only now and then, or hook in without a trace.")));
}

int run_unused_modules(Invocation& invocation) {
  auto request = invocation.request<v1::UnusedModulesRequest>();
  if (invocation.has("NAME"))
    request.mutable_filter()->add_modules(valid_utf8(invocation.value("NAME")));
  request.set_limit(invocation.limit(0));
  return invocation.show<v1::UnusedModulesAnswer>(request, format_unused_modules);
}

CommandMode unused_modules_mode() {
  return {
      .command = "modules",
      .details =
          "--unused lists the loaded modules that no sample met, with the most that each could "
          "have cost, and looks for their holders, devices, network links and mounts. It unloads "
          "nothing.",
      .options = {{"--unused", "", "the modules without samples, and what uses them"}},
      .examples = {{"kheat modules --unused --since 24h", "candidates for trimming a host"}},
      .applies = [](const Invocation& invocation) { return invocation.has("--unused"); },
      .run = run_unused_modules,
  };
}

const Registered<CommandMode> kUnusedModulesMode{unused_modules_mode};

}  // namespace
}  // namespace kheat
