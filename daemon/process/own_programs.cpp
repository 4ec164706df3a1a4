#include "daemon/process/own_programs.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "common/error.h"
#include "common/unique_fd.h"

namespace kheat {
namespace {

// Beside kheatd in a build, and in libexec once installed.
UniqueFd open_own_program(OwnProgram program) {
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  // A relative path would be looked for in the current folder, which may be anyone's.
  if (folder.empty()) return {};
  for (const auto& place : {folder, folder / ".." / KHEAT_LIBEXEC}) {
    UniqueFd file(::open((place / name_of(program)).c_str(), O_PATH | O_CLOEXEC));
    if (file) return file;
  }
  return {};
}

const std::array<UniqueFd, 2>& held_programs() {
  static const std::array held{open_own_program(OwnProgram::helper),
                               open_own_program(OwnProgram::post)};
  return held;
}

}  // namespace

void hold_own_programs() { held_programs(); }

int descriptor_of(OwnProgram program) {
  const UniqueFd& file = held_programs().at(static_cast<std::size_t>(program));
  if (file) return file.get();
  throw Error(fmt::format("cannot find {}", name_of(program)),
              "it is neither beside kheatd nor in " KHEAT_LIBEXEC,
              "install kheat again, and restart kheatd");
}

const char* name_of(OwnProgram program) {
  return program == OwnProgram::helper ? "kheat-helper" : "kheat-post";
}

}  // namespace kheat
