#pragma once

#include <string>
#include <vector>

// What commands there are, as plain descriptions. The parser, --help, the man page and the shell
// completions are all made from them. commands/events.cpp is a short example.
namespace kheat {

class Error;
class Invocation;

struct Option {
  std::string name;   // "--output"
  std::string value;  // what help calls its value, "FILE"; empty for a flag
  std::string help;
  std::vector<std::string> choices;  // if set, the only values; given in any case, or as a plural
  char letter = 0;                   // 'o' for -o
  bool repeats = false;
};

struct Argument {
  std::string name;  // "FUNCTION"
  std::string help;
  bool required = true;
};

struct Example {
  std::string line;  // "kheat top --by process"
  std::string help;
};

// The shared options that a command takes. Every command takes those that choose the source.
enum Takes : unsigned {
  kRange = 1U << 0U,     // --since, --until, --for
  kFollow = 1U << 1U,    // --follow, --interval
  kFilters = 1U << 2U,   // --module, --subsystem, --function, --pid, --cpu, --kernel and their kin
  kLimit = 1U << 3U,     // --limit
  kJson = 1U << 4U,      // --json
  kWorkload = 1U << 5U,  // -- COMMAND
  kMeasure = 1U << 6U,   // --event, --measure, --off-cpu, --all
  kInline = 1U << 7U,    // --inline
  kView = kRange | kFollow | kFilters | kLimit | kJson | kWorkload,
};

// Returns the exit status. A UsageError that it throws becomes 2, and any other Error 1.
using Run = int (*)(Invocation&);

struct Command {
  std::string name;     // "top", or "alerts show" for a sub-command
  std::string summary;  // one line, without a full stop
  std::string details;  // paragraphs, parted by blank lines
  unsigned takes = 0;
  std::vector<Argument> arguments;
  std::vector<Option> options;
  std::vector<Example> examples;
  Run run = nullptr;
  bool hidden = false;  // for the build's own use: not listed
  // For a command whose exit statuses mean something else: reports any error, wrong usage
  // included, and returns the status.
  int (*fail)(const Error&) = nullptr;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

// The shared options that these Takes stand for, and those that choose the source.
std::vector<OptionGroup> shared_options(unsigned takes);

// The command's own options, then the shared ones.
std::vector<OptionGroup> options_of(const Command& command);

// "kheat annotate [OPTIONS] FUNCTION [-- COMMAND...]".
std::string usage_of(const Command& command);

}  // namespace kheat
