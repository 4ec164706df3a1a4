#pragma once

#include <string>
#include <string_view>

#include "daemon/symbols/user/messages.h"

namespace kheat::user {

class ElfFile;

// A question about a user's file that is answered in the child's sandbox, such as for a function's
// bytes. Define one at namespace scope, in the source file that runs it: the child is the same
// program, and finds it by its name.
class Inspection {
 public:
  // Runs in the sandbox, where no file can be opened. `debug` is the file's verified debug file, or
  // null. wire.h turns structs into arguments and answers. It may throw Error.
  using Work = std::string (*)(const ElfFile& file, const ElfFile* debug,
                               std::string_view argument);

  Inspection(const char* name, Work work) noexcept;

  // Starts a child of its own and waits for it: for any thread but the collector's. The answer is
  // at most 8 MiB, and no more to be trusted than the file. Throws Error.
  std::string run(SampledFile file, std::string argument) const;

  // Null if there is none of that name.
  static Work named(std::string_view name);

 private:
  const char* name_;
  Work work_;
  const Inspection* next_;
};

}  // namespace kheat::user
