#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "client/manual/manual.h"
#include "common/text.h"
#include "common/version.h"

namespace kheat {
namespace {

std::string roff(std::string_view text) {
  // A line that starts with a dot or a quote would be read as a request.
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    if (c == '\\') {
      escaped += "\\e";
    } else if (c == '-') {
      escaped += "\\-";
    } else if (c == '\'') {
      escaped += "\\(aq";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string roff_entry(const std::string& term, std::string_view help) {
  return fmt::format(".TP\n{}\n{}\n", term, roff(help));
}

std::string roff_options(const std::vector<Option>& options) {
  std::string text;
  for (const Option& option : options) {
    std::string term = option.letter != 0 ? fmt::format("\\fB\\-{}\\fR, ", option.letter) : "";
    term += fmt::format("\\fB{}\\fR", roff(option.name));
    if (!option.choices.empty()) {
      term += " " + roff(fmt::format("{}", fmt::join(option.choices, "|")));
    } else if (!option.value.empty()) {
      term += fmt::format(" \\fI{}\\fR", roff(option.value));
    }
    text += roff_entry(term, option.help);
  }
  return text;
}

// What a command takes beyond its own options and those that every command takes.
std::string shared_names(const Command& command) {
  std::vector<std::string> everywhere;
  for (const OptionGroup& group : shared_options(0)) {
    for (const Option& option : group.options) everywhere.push_back(option.name);
  }
  std::vector<std::string> names;
  for (const OptionGroup& group : shared_options(command.takes)) {
    for (const Option& option : group.options) {
      if (std::count(everywhere.begin(), everywhere.end(), option.name) == 0) {
        names.push_back("\\%" + roff(option.name));
      }
    }
  }
  return names.empty() ? "" : fmt::format(".PP\nAlso takes {}.\n", fmt::join(names, ", "));
}

std::string roff_command(const Command& command) {
  std::string text = fmt::format(".SS {}\n{}.\n", roff(usage_of(command)), roff(command.summary));
  for (const std::string_view paragraph : split(command.details, '\n')) {
    if (!trim(paragraph).empty()) text += fmt::format(".PP\n{}\n", roff(trim(paragraph)));
  }
  for (const Argument& argument : command.arguments) {
    text += roff_entry(fmt::format("\\fI{}\\fR", roff(argument.name)), argument.help);
  }
  text += roff_options(command.options) + shared_names(command);
  for (const Example& example : command.examples) {
    text += roff_entry(fmt::format("$ \\fB{}\\fR", roff(example.line)), example.help);
  }
  return text;
}

}  // namespace

std::string man_page(const std::vector<Command>& commands) {
  std::string text = fmt::format(R"(.TH KHEAT 1 "" "kheat {}" "User Commands"
.nh
.ad l
.SH NAME
kheat \- show what the kernel, each module and each process spend CPU on
.SH SYNOPSIS
.B kheat
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
.B kheat
asks
.BR kheatd (8),
which samples all the time, or reads a recording.
A cost of 100% is one busy CPU.
Results go to standard output, and all else to standard error.
.SH COMMANDS
)",
                                 version());
  for (const Command& command : commands) text += roff_command(command);
  text += ".SH SHARED OPTIONS\n";
  for (const OptionGroup& group : shared_options(kView)) {
    text += fmt::format(".SS {}\n{}", roff(group.title), roff_options(group.options));
  }
  return text + R"(.SH ENVIRONMENT
.TP
.B KHEAT_SOCKET
The daemon's socket, instead of
.IR /run/kheat/kheat.sock .
.SH EXIT STATUS
0 if it is done, 1 if it failed, and 2 for wrong usage.
.SH SEE ALSO
.BR kheatd (8),
.BR kheatd.toml (5)
)";
}

}  // namespace kheat
