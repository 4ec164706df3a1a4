#include "client/cli/option_parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "common/error.h"
#include "common/text.h"

namespace kheat {
namespace {

std::string help_hint(const Command& command) {
  return fmt::format("see kheat {} --help", command.name);
}

std::string chosen(const Option& option, std::string_view given) {
  const std::string word = lower_case(trim(given));
  for (const std::string& choice : option.choices) {
    if (word == choice || word == choice + 's' || word == choice + "es") return choice;
  }
  throw UsageError(fmt::format("{} cannot be {}", option.name, in_quotes(given)), "",
                   fmt::format("use one of {}", fmt::join(option.choices, ", ")));
}

std::vector<std::string> values_of(const Option& option, const std::vector<std::string>& given) {
  if (option.value.empty()) return {""};
  // An unset shell variable must not pass for the default, such as another daemon's socket.
  if (std::count(given.begin(), given.end(), "") != 0) {
    throw UsageError(fmt::format("{} is empty", option.name), "",
                     fmt::format("give it a {}, or leave it out", option.value));
  }
  if (option.choices.empty()) return given;
  std::vector<std::string> values;
  for (const std::string& text : given) {
    const auto pieces = option.repeats ? split(text, ',') : std::vector<std::string_view>{text};
    for (const std::string_view piece : pieces) values.push_back(chosen(option, piece));
  }
  return values;
}

UsageError unexpected(const std::string& word, const Command& command,
                      const std::vector<Option>& options) {
  if (!word.starts_with('-')) {
    const bool runs = (command.takes & kWorkload) != 0;
    return UsageError(
        fmt::format("kheat {} does not take {}", command.name, in_quotes(word)), "",
        (runs ? "put --file before a recording and -- before a command to run, or " : "") +
            help_hint(command));
  }
  const std::string name = word.substr(0, std::min<std::size_t>(word.find('='), 80));
  std::vector<std::string> names;
  names.reserve(options.size());
  for (const Option& option : options) names.push_back(option.name);
  const std::vector<std::string> near = near_matches(name, names);
  return UsageError(
      fmt::format("kheat {} has no option {}", command.name, name), "",
      near.empty() ? help_hint(command) : fmt::format("did you mean {}?", near.front()));
}

void declare(const Option& option, CLI::App& app) {
  const std::string names =
      option.letter != 0 ? fmt::format("-{},{}", option.letter, option.name) : option.name;
  if (option.value.empty()) {
    app.add_flag(names)->disable_flag_override();
  } else {
    app.add_option(names)->type_name(option.value)->take_all();
  }
}

}  // namespace

Arguments parse_options(const Command& command, std::vector<std::string> words) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  std::vector<Option> options;
  for (const OptionGroup& group : options_of(command)) {
    options.insert(options.end(), group.options.begin(), group.options.end());
  }
  for (const Option& option : options) declare(option, app);
  for (const Argument& argument : command.arguments) app.add_option(argument.name);

  try {
    std::reverse(words.begin(), words.end());
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    throw UsageError("cannot read the options", error.what(), help_hint(command));
  }
  for (const std::string& word : app.remaining()) {
    if (word != "--") throw unexpected(word, command, options);
  }

  Arguments arguments;
  for (const Option& option : options) {
    const CLI::Option& parsed = *app.get_option(option.name);
    if (parsed.count() > 0) arguments.values[option.name] = values_of(option, parsed.results());
  }
  for (const Argument& argument : command.arguments) {
    const CLI::Option& parsed = *app.get_option(argument.name);
    if (parsed.count() > 0) {
      arguments.values[argument.name] = parsed.results();
    } else if (argument.required) {
      throw UsageError(fmt::format("kheat {} needs {}", command.name, argument.name), "",
                       usage_of(command));
    }
  }
  return arguments;
}

}  // namespace kheat
