#include <csignal>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "client/cli/command_line.h"
#include "client/output/format.h"
#include "client/output/output.h"
#include "common/error.h"

namespace {

int report(const kheat::Error& error, int status) {
  std::string text = error.describe();
  if (text.ends_with('\n')) text.pop_back();
  kheat::tell(text);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  // A closed pipe then unwinds the stack, which stops a private daemon and removes its files.
  (void)std::signal(SIGPIPE, SIG_IGN);
  kheat::adopt_locale();
  try {
    return kheat::run_command_line({argv + 1, argv + argc});
  } catch (const kheat::ReaderGone&) {
    return 0;
  } catch (const kheat::UsageError& error) {
    return report(error, 2);
  } catch (const kheat::Error& error) {
    return report(error, 1);
  } catch (const std::exception& error) {
    return report(kheat::Error(error.what()), 1);
  }
}
