#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/manual/manual.h"
#include "client/output/output.h"

namespace kheat {
namespace {

int run_generate(Invocation& invocation) {
  const std::map<std::string, std::string (*)(const std::vector<Command>&)> formats{
      {"man", man_page},
      {"bash", bash_completion},
      {"zsh", zsh_completion},
      {"fish", fish_completion}};
  const auto format = formats.find(invocation.value("FORMAT"));
  if (format == formats.end()) {
    throw UsageError("cannot generate " + invocation.value("FORMAT"), {},
                     "ask for man, bash, zsh or fish");
  }
  std::vector<Command> listed = all_commands();
  std::erase_if(listed, [](const Command& command) { return command.hidden; });
  print(format->second(listed));
  return 0;
}

}  // namespace

Command generate_command() {
  return {
      .name = "generate",
      .summary = "Print the man page, or a shell's completions",
      .arguments = {{"FORMAT", "man, bash, zsh or fish"}},
      .examples = {{"source <(kheat generate bash)", "completions without installing"}},
      .run = run_generate,
      .hidden = true,
  };
}

}  // namespace kheat
