#include "client/cli/help.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "client/output/format.h"

namespace kheat {
namespace {

constexpr std::size_t kHelpWidth = 80;

// A term with its description beside it, or below it if the term is long.
std::string help_entry(const std::string& term, const std::string& description,
                       std::size_t column) {
  std::string text = wrap(description, kHelpWidth, std::string(column, ' '));
  const std::string lead = "  " + term;
  if (lead.size() + 2 > column || text.size() < column) return lead + '\n' + text;
  return text.replace(0, lead.size(), lead);
}

std::string option_entry(const Option& option) {
  std::string term = option.letter != 0 ? fmt::format("-{}, ", option.letter) : "    ";
  term += option.value.empty() ? option.name : option.name + ' ' + option.value;
  const std::string help =
      option.choices.empty() ? option.help
                             : fmt::format("{}: {}", option.help, fmt::join(option.choices, ", "));
  return help_entry(term, help, 28);
}

std::string command_entries(const std::vector<Command>& commands, const std::string& prefix) {
  std::string text;
  for (const Command& command : commands) {
    if (command.hidden || !command.name.starts_with(prefix)) continue;
    text += help_entry(command.name, command.summary, 17);
  }
  return text;
}

std::string example_entries(const std::vector<Example>& examples) {
  std::string text = "\nExamples:\n";
  for (const Example& example : examples) text += help_entry(example.line, example.help, 6);
  return text;
}

}  // namespace

std::string general_help(const std::vector<Command>& commands) {
  return "kheat shows what this machine's kernel, modules and processes spend CPU time on.\n\n"
         "Usage: kheat COMMAND [OPTIONS]\n\nCommands:\n" +
         command_entries(commands, "") +
         example_entries({
             {"kheat top", "a live view of the hotspots"},
             {"kheat modules --since 03:00 --until 03:10", "what each module cost last night"},
             {"sudo kheat --standalone top -- make", "profile one command, without the service"},
         }) +
         "\nkheat COMMAND --help lists its options, and kheat --version gives the release.\n";
}

std::string command_help(const Command& command, const std::vector<Command>& commands) {
  std::string text = fmt::format("{}\nUsage: {}\n", wrap(command.summary + '.'), usage_of(command));
  if (!command.details.empty()) text += '\n' + wrap(command.details);
  const std::string subcommands = command_entries(commands, command.name + ' ');
  if (!subcommands.empty()) text += "\nCommands:\n" + subcommands;
  if (!command.examples.empty()) text += example_entries(command.examples);
  if (!command.arguments.empty()) text += "\nArguments:\n";
  for (const Argument& argument : command.arguments) {
    text += help_entry(argument.name, argument.help, 28);
  }
  for (const OptionGroup& group : options_of(command)) {
    text += fmt::format("\n{}:\n", group.title);
    for (const Option& option : group.options) text += option_entry(option);
  }
  return text;
}

}  // namespace kheat
