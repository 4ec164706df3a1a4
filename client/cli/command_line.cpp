#include "client/cli/command_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "client/cli/help.h"
#include "client/cli/option_parser.h"
#include "client/commands/commands.h"
#include "client/output/output.h"
#include "common/error.h"
#include "common/text.h"
#include "common/version.h"

namespace kheat {
namespace {

const Command* command_named(const std::string& name, const std::vector<Command>& commands) {
  const auto found = std::find_if(commands.begin(), commands.end(),
                                  [&](const Command& command) { return command.name == name; });
  return found == commands.end() ? nullptr : &*found;
}

// The command is not known yet, so any command's options count.
template <typename Test>
bool names_option(const std::string& word, const std::vector<Command>& commands, Test test) {
  for (const Command& command : commands) {
    for (const OptionGroup& group : options_of(command)) {
      for (const Option& option : group.options) {
        const bool named = word == option.name || word == std::string{'-', option.letter};
        if (named && test(option)) return true;
      }
    }
  }
  return false;
}

// Whether the next word is this one's value.
bool awaits_value(const std::string& word, const std::vector<Command>& commands) {
  return names_option(word, commands, [](const Option& option) { return !option.value.empty(); });
}

// The word after a mistyped option is taken for its value, so that the error is about the option.
bool is_value_of_typo(const std::string& option, const std::string& next, const Command* so_far,
                      const std::vector<Command>& commands) {
  const std::string name = so_far == nullptr ? next : so_far->name + ' ' + next;
  return !next.starts_with('-') && next != "help" && next != "version" &&
         command_named(name, commands) == nullptr && option.find('=') == std::string::npos &&
         !names_option(option, commands, [](const Option&) { return true; });
}

UsageError unknown_command(const std::string& word, const std::vector<Command>& commands) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (!command.hidden) names.push_back(command.name);
  }
  const std::vector<std::string> near = near_matches(word, names);
  return UsageError(fmt::format("{} is not a command", in_quotes(word)), "",
                    near.empty() ? "see the commands with kheat --help"
                                 : fmt::format("did you mean kheat {}?", near.front()));
}

void refuse_unknown_subcommand(const Command& command, const std::string& word,
                               const std::vector<Command>& commands) {
  std::vector<std::string> names;
  for (const Command& other : commands) {
    if (other.name.starts_with(command.name + ' ')) names.push_back(other.name);
  }
  if (names.empty()) return;
  throw UsageError(fmt::format("{} is not a command", in_quotes(command.name + ' ' + word)), "",
                   fmt::format("use one of {}, {}", command.name, fmt::join(names, ", ")));
}

// `--file *.kheat` becomes a --file for each. Only the usual names count, since the next word may
// be the command or its argument.
std::vector<std::string> with_option_for_each_file(const std::vector<std::string>& words) {
  std::vector<std::string> spelt;
  for (const std::string& word : words) {
    const bool follows_file = spelt.size() >= 2 && spelt[spelt.size() - 2] == "--file";
    const bool is_recording =
        !word.starts_with('-') && (word.ends_with(".kheat") || word.ends_with(".data") ||
                                   word.find("perf.data") != std::string::npos);
    if (follows_file && is_recording) spelt.emplace_back("--file");
    spelt.push_back(word);
  }
  return spelt;
}

// Takes the command's words, --help and --version out of `words`.
CommandLine take_command(std::vector<std::string>& words, const std::vector<Command>& commands) {
  CommandLine line;
  std::vector<std::string> rest;
  bool named = false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const bool first = line.command == nullptr;
    if (word == "--help" || word == "-h" || (first && word == "help")) {
      line.help = true;
    } else if (word == "--version" || word == "-V" || (first && word == "version")) {
      line.version = true;
    } else if (word.starts_with('-')) {
      rest.push_back(word);
      if (i + 1 < words.size() && (awaits_value(word, commands) ||
                                   is_value_of_typo(word, words[i + 1], line.command, commands))) {
        rest.push_back(words[++i]);
      }
    } else if (first) {
      line.command = command_named(word, commands);
      if (line.command == nullptr) throw unknown_command(word, commands);
    } else {
      const Command* sub =
          named ? nullptr : command_named(line.command->name + ' ' + word, commands);
      if (!named && sub == nullptr) refuse_unknown_subcommand(*line.command, word, commands);
      named = true;
      if (sub != nullptr) line.command = sub;
      if (sub == nullptr) rest.push_back(word);
    }
  }
  words = std::move(rest);
  return line;
}

// Options that only a private daemon can honour, unless the command gives them a meaning of its
// own.
void check_standalone_options(const Command& command, const Arguments& arguments) {
  const auto stray = [&](const std::string& name) {
    return arguments.values.contains(name) && !arguments.values.contains("--standalone") &&
           std::none_of(command.options.begin(), command.options.end(),
                        [&](const Option& own) { return own.name == name; });
  };
  if (stray("--frequency")) {
    throw UsageError("--frequency needs --standalone", "the service's rate is in its configuration",
                     "for a short burst at another rate, use kheat record --frequency");
  }
  if (stray("--pid") && (command.takes & kFilters) == 0) {
    throw UsageError(fmt::format("kheat {} takes --pid only with --standalone", command.name));
  }
}

int run_parsed(CommandLine line) {
  if (line.help) {
    print(line.command != nullptr ? command_help(*line.command, all_commands())
                                  : general_help(all_commands()));
    return 0;
  }
  if (line.version) {
    print(fmt::format("kheat {}\n", version()));
    return 0;
  }
  Invocation invocation(std::move(line.arguments));
  return line.command->run(invocation);
}

}  // namespace

CommandLine parse_command_line(const std::vector<std::string>& words,
                               const std::vector<Command>& commands) {
  const auto dashes = std::find(words.begin(), words.end(), "--");
  std::vector<std::string> own = with_option_for_each_file({words.begin(), dashes});
  CommandLine line = take_command(own, commands);
  if (line.help || line.version) return line;
  if (line.command == nullptr) {
    throw UsageError("no command is given", "",
                     "try kheat top, or see the others with kheat --help");
  }

  const bool takes_workload = (line.command->takes & kWorkload) != 0;
  if (!takes_workload) own.insert(own.end(), dashes, words.end());
  line.arguments = parse_options(*line.command, own);
  check_standalone_options(*line.command, line.arguments);
  if (takes_workload && dashes != words.end()) {
    line.arguments.workload.assign(dashes + 1, words.end());
    if (line.arguments.workload.empty()) {
      throw UsageError("no command follows --", "", usage_of(*line.command));
    }
  }
  return line;
}

// An unknown option may or may not take a value, so any word may be the first of the name.
const Command* command_with_own_failure(const std::vector<std::string>& words,
                                        const std::vector<Command>& commands) {
  const auto end = std::find(words.begin(), words.end(), "--");
  for (auto first = words.begin(); first != end; ++first) {
    for (auto second = first + 1; second != end; ++second) {
      const Command* command = command_named(*first + ' ' + *second, commands);
      if (command == nullptr || awaits_value(*(second - 1), commands)) continue;
      return command->fail != nullptr ? command : nullptr;
    }
  }
  return nullptr;
}

int run_command_line(const std::vector<std::string>& words) {
  if (words.empty()) {
    tell(trim(general_help(all_commands())));
    return 2;
  }
  const Command* command = nullptr;
  const auto fail = [&](const Error& error) -> std::optional<int> {
    if (command == nullptr) command = command_with_own_failure(words, all_commands());
    if (command == nullptr || command->fail == nullptr) return std::nullopt;
    return command->fail(error);
  };
  try {
    CommandLine line = parse_command_line(words, all_commands());
    command = line.command;
    return run_parsed(std::move(line));
  } catch (const Error& error) {
    if (const auto status = fail(error)) return *status;
    throw;
  } catch (const ReaderGone&) {
    throw;
  } catch (const std::exception& error) {
    if (const auto status = fail(Error(error.what()))) return *status;
    throw;
  }
}

}  // namespace kheat
