#include "daemon/app/temporary_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "common/error.h"
#include "daemon/base/log.h"

namespace kheat {

TemporaryDirectory::TemporaryDirectory(std::string path) : path_(std::move(path)) {
  if (::mkdir(path_.c_str(), 0700) == 0) return;
  const int code = errno;
  throw Error("cannot make the temporary directory " + path_, errno_text(code),
              "choose a new name in a directory that you can write; for kheat, set TMPDIR");
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code failure;
  // A child that has just been killed can still finish making a file.
  for (int tries = 0; tries < 20; ++tries) {
    std::filesystem::remove_all(path_, failure);
    if (!failure) return;
    ::usleep(10'000);
  }
  log::warning("cannot remove {}: {}", path_, errno_text(failure.value()));
}

}  // namespace kheat
