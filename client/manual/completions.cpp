#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "client/manual/manual.h"
#include "client/output/format.h"

// Each script first finds the command among the words typed so far, and then offers what it takes.
// The command "" stands for none yet.
namespace kheat {
namespace {

struct CompletionPlace {
  std::vector<std::pair<std::string, std::string>> subcommands;  // each with its summary
  std::vector<Option> options;
};

std::map<std::string, CompletionPlace> completion_places(const std::vector<Command>& commands) {
  std::map<std::string, CompletionPlace> places;
  const auto add_options = [&places](const std::string& name,
                                     const std::vector<OptionGroup>& groups) {
    std::vector<Option>& options = places[name].options;
    for (const OptionGroup& group : groups) {
      options.insert(options.end(), group.options.begin(), group.options.end());
    }
    options.push_back({.name = "--help", .help = "show help"});
  };
  add_options("", shared_options(0));
  for (const Command& command : commands) {
    add_options(command.name, options_of(command));
    const std::size_t space = command.name.rfind(' ');
    const std::string parent = space == std::string::npos ? "" : command.name.substr(0, space);
    places[parent].subcommands.emplace_back(command.name.substr(space + 1), command.summary);
  }
  return places;
}

bool takes_a_path(const Option& option) {
  return option.value.find("FILE") != std::string::npos || option.value == "PATH" ||
         option.value == "RECORDING" || option.name == "--before" || option.name == "--after" ||
         option.value == "DIR";
}

// One word for all three shells. Fish alone reads a backslash inside quotes, so those are left out.
std::string shell_quoted(std::string text) {
  std::erase(text, '\\');
  return shell_word(text);
}

std::string quoted_names(const std::vector<Command>& commands, std::string_view separator) {
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const Command& command : commands) names.push_back(shell_quoted(command.name));
  return fmt::format("{}", fmt::join(names, separator));
}

// Arms for a `case "$command:$previous"`, which bash and zsh share, on options that take a value.
std::string value_arms(const std::map<std::string, CompletionPlace>& places,
                       std::string (*action)(const Option&)) {
  std::map<std::string, std::vector<std::string>> by_action;
  for (const auto& [name, place] : places) {
    for (const Option& option : place.options) {
      if (option.value.empty()) continue;
      std::vector<std::string>& patterns = by_action[action(option)];
      patterns.push_back(shell_quoted(name + ":" + option.name));
      if (option.letter != 0) patterns.push_back(shell_quoted(name + ":-" + option.letter));
    }
  }
  std::string text;
  for (const auto& [what, patterns] : by_action) {
    text += fmt::format("    {})\n      {}\n      return ;;\n", fmt::join(patterns, "|"), what);
  }
  return text;
}

std::string bash_value(const Option& option) {
  if (takes_a_path(option)) return "compopt -o default";
  if (option.choices.empty()) return ":";
  return fmt::format(R"(mapfile -t COMPREPLY < <(compgen -W '{}' -- "$current"))",
                     fmt::join(option.choices, " "));
}

std::string zsh_value(const Option& option) {
  if (takes_a_path(option)) return "_files";
  if (option.choices.empty()) return "_message " + shell_quoted(option.value);
  return fmt::format("compadd -- {}", fmt::join(option.choices, " "));
}

}  // namespace

std::string bash_completion(const std::vector<Command>& commands) {
  const auto places = completion_places(commands);
  std::string arms;
  for (const auto& [name, place] : places) {
    std::string options;
    std::string subcommands;
    for (const Option& option : place.options) options += option.name + ' ';
    for (const auto& entry : place.subcommands) subcommands += entry.first + ' ';
    arms += fmt::format("    {}) options='{}' subcommands='{}' ;;\n", shell_quoted(name), options,
                        subcommands);
  }
  return fmt::format(R"sh(# shellcheck shell=bash
_kheat() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} command='' word options subcommands
  COMPREPLY=()
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ $word != -- ]] || {{ compopt -o bashdefault -o default; return; }}
    case ${{command:+$command }}$word in {}) command=${{command:+$command }}$word ;; esac
  done
  case $command:${{COMP_WORDS[COMP_CWORD-1]}} in
{}  esac
  case $command in
{}  esac
  [[ $current == -* ]] || options=${{subcommands:-$options}}
  mapfile -t COMPREPLY < <(compgen -W "$options" -- "$current")
}}
complete -F _kheat kheat
)sh",
                     quoted_names(commands, "|"), value_arms(places, bash_value), arms);
}

std::string zsh_completion(const std::vector<Command>& commands) {
  const auto places = completion_places(commands);
  std::string arms;
  for (const auto& [name, place] : places) {
    std::string options;
    std::string subcommands;
    for (const Option& option : place.options) {
      options += "\n        " + shell_quoted(option.name + ":" + option.help);
    }
    for (const auto& entry : place.subcommands) {
      subcommands += "\n        " + shell_quoted(entry.first + ":" + entry.second);
    }
    arms += fmt::format("    {})\n      flags=({})\n      subcommands=({}) ;;\n",
                        shell_quoted(name), options, subcommands);
  }
  return fmt::format(R"sh(#compdef kheat
_kheat() {{
  local command='' word
  local -a flags subcommands
  for word in "${{(@)words[2,CURRENT-1]}}"; do
    [[ $word != -- ]] || {{ _files; return; }}
    case ${{command:+$command }}$word in {}) command=${{command:+$command }}$word ;; esac
  done
  case "${{command}}:${{words[CURRENT-1]}}" in
{}  esac
  case $command in
{}  esac
  if [[ $PREFIX != -* ]] && (( $#subcommands )); then
    _describe command subcommands
  else
    _describe option flags
  fi
}}
_kheat "$@"
)sh",
                     quoted_names(commands, "|"), value_arms(places, zsh_value), arms);
}

std::string fish_completion(const std::vector<Command>& commands) {
  std::string text = fmt::format(R"sh(function __kheat_at
    set -l found
    for word in (commandline -opc)[2..-1]
        contains -- (string join -- ' ' $found $word) {}; and set -a found $word
    end
    test "$found" = "$argv"
end
complete -c kheat -f
)sh",
                                 quoted_names(commands, " "));
  for (const auto& [name, place] : completion_places(commands)) {
    const std::string lead = fmt::format("complete -c kheat -n '__kheat_at {}'", name);
    for (const auto& entry : place.subcommands) {
      text += fmt::format("{} -a {} -d {}\n", lead, entry.first, shell_quoted(entry.second));
    }
    for (const Option& option : place.options) {
      text += fmt::format("{} -l {} -d {}", lead, option.name.substr(2), shell_quoted(option.help));
      if (option.letter != 0) text += fmt::format(" -s {}", option.letter);
      if (!option.value.empty()) text += takes_a_path(option) ? " -r -F" : " -x";
      if (!option.choices.empty()) text += fmt::format(" -a '{}'", fmt::join(option.choices, " "));
      text += '\n';
    }
  }
  return text;
}

}  // namespace kheat
