#include "client/web/page_requests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/command.h"
#include "client/cli/invocation.h"
#include "client/cli/option_parser.h"
#include "common/glob.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr unsigned kPageTakes = kMeasure | kFilters | kInline;

// Never those that choose the source, so no request can name a file or a socket.
const std::vector<Option>& page_options() {
  static const std::vector<Option> options = [] {
    std::vector<Option> all;
    for (const OptionGroup& group : shared_options(kPageTakes)) {
      if (group.title == shared_options(0).back().title) continue;
      all.insert(all.end(), group.options.begin(), group.options.end());
    }
    return all;
  }();
  return options;
}

// Each "option" parameter is one word of a command line, such as "--module=xfs".
v1::Filter filter_from_options(const HttpRequest& request) {
  std::vector<std::string> words;
  for (const auto& [name, word] : request.parameters) {
    if (name != "option") continue;
    const std::string option = word.substr(0, word.find('='));
    const auto known = std::ranges::find(page_options(), option, &Option::name);
    if (known == page_options().end()) {
      throw UsageError(fmt::format("{} is not a filter or a measure", in_quotes(option)));
    }
    if (!known->value.empty() && word.size() <= option.size() + 1) {
      throw UsageError(fmt::format("{} is empty", option));
    }
    words.push_back(word);
  }
  return Invocation(parse_options({.name = "web", .takes = kPageTakes}, words)).filter();
}

template <typename Integer>
Integer integer_in(std::string_view name, std::string_view text) {
  const std::optional<Integer> number = parse_integer<Integer>(text);
  if (!number) {
    throw UsageError(fmt::format("{} cannot be {}", name, in_quotes(text)), "it is a whole number");
  }
  return *number;
}

// What the reader has clicked is a name and not a glob. It takes the place of the options of
// its kind, which the page then drops.
void select_by_name(const std::string& dimension, const std::string& name, v1::Filter& filter) {
  const auto only = [](auto* list, auto value) {
    list->Clear();
    list->Add(std::move(value));
  };
  if (dimension == "module" && name == "guest") {
    only(filter.mutable_contexts(), name);
  } else if (dimension == "module") {
    only(filter.mutable_modules(), literal_glob(name));
  } else if (dimension == "subsystem") {
    only(filter.mutable_subsystems(), name);
  } else if (dimension == "syscall") {
    only(filter.mutable_syscalls(), literal_glob(name));
  } else if (dimension == "process") {
    only(filter.mutable_comms(), literal_glob(name));
    filter.set_comms_of_processes(true);
  } else if (dimension == "host") {
    only(filter.mutable_hosts(), literal_glob(name));
  } else if (dimension == "cpu") {
    only(filter.mutable_cpus(), integer_in<std::uint32_t>(dimension, name));
  } else if (dimension == "thread") {
    const std::vector<std::string_view> ids = split(name, '/');
    only(filter.mutable_pids(), integer_in<std::uint32_t>(dimension, ids.front()));
    only(filter.mutable_tids(), integer_in<std::uint32_t>(dimension, ids.back()));
  }
}

std::int64_t nanoseconds_in(const std::string& name, const std::string& milliseconds) {
  constexpr std::int64_t kMost = Nanos::max() / kMillisecond;
  return std::clamp(integer_in<std::int64_t>(name, milliseconds), -kMost, kMost) *
         kMillisecond.count();
}

void set_time(const std::string& name, const std::string& value, v1::PageRequest& page) {
  const auto time = [&] { return nanoseconds_in(name, value); };
  if (name == "from") page.mutable_range()->set_since_unix_ns(time());
  if (name == "to") page.mutable_range()->set_until_unix_ns(time());
  if (name == "last") page.mutable_range()->set_last_ns(time());
  if (name == "before-from") page.mutable_before()->set_since_unix_ns(time());
  if (name == "before-to") page.mutable_before()->set_until_unix_ns(time());
}

}  // namespace

v1::PageRequest page_request(const std::string& part, const HttpRequest& request) {
  v1::PageRequest page;
  page.set_part(part);
  *page.mutable_filter() = filter_from_options(request);
  for (const auto& [name, value] : request.query) {
    set_time(name, value, page);
    if (name == "lanes") page.set_lanes(value);
    if (name == "function") page.set_function(value);
    if (name == "exact") page.set_exact(true);
    select_by_name(name, value, *page.mutable_filter());
  }
  return page;
}

std::string page_options_json() {
  nlohmann::json list = nlohmann::json::array();
  for (const Option& option : page_options()) {
    list.push_back({{"name", option.name},
                    {"value", option.value},
                    {"help", option.help},
                    {"choices", option.choices}});
  }
  return list.dump();
}

std::string opening_fragment(const Invocation& invocation) {
  static_cast<void>(invocation.filter());  // which refuses a wrong one
  std::vector<std::string> parameters;
  const auto add = [&](std::string_view name, const std::string& value) {
    parameters.push_back(fmt::format("{}={}", name, percent_encoded(value)));
  };
  if (invocation.has("--since") || invocation.has("--until")) {
    const v1::Range range = invocation.range();
    const WallTime to =
        range.has_until_unix_ns() ? wall_from_ns(range.until_unix_ns()) : invocation.now();
    add("range",
        fmt::format("{}..{}",
                    format_rfc3339(range.has_last_ns() ? to - Nanos(range.last_ns())
                                                       : wall_from_ns(range.since_unix_ns())),
                    format_rfc3339(to)));
  }
  // A private daemon has no past yet.
  if (invocation.has("--standalone")) add("live", std::to_string(kMinute / kMillisecond));
  for (const Option& option : page_options()) {
    // A private daemon records the process's descendants too, and a filter would hide them.
    if (option.name == "--pid" && invocation.has("--standalone")) continue;
    for (const std::string& value : invocation.values(option.name)) {
      add("option", option.value.empty() ? option.name : option.name + '=' + value);
    }
  }
  return parameters.empty() ? "" : fmt::format("#summary?{}", fmt::join(parameters, "&"));
}

}  // namespace kheat
