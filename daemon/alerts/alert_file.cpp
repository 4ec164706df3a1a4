#include "daemon/alerts/alert_file.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

std::string alert_file_path(const std::string& state_dir) { return state_dir + "/alerts.pb"; }

}  // namespace

std::optional<v1::AlertFile> load_alert_file(const std::string& state_dir) {
  const std::string path = alert_file_path(state_dir);
  v1::AlertFile file;
  if (!path_exists(path)) return file;
  if (const auto bytes = read_file(path); bytes && file.ParseFromString(*bytes)) return file;
  const bool set_aside = std::rename(path.c_str(), (path + ".damaged").c_str()) == 0;
  log::warning("cannot read {}, so earlier alerts are forgotten{}", path,
               set_aside ? "; it is kept as alerts.pb.damaged" : "");
  return std::nullopt;
}

void save_alert_file(const std::string& state_dir, const v1::AlertFile& file) {
  const std::string path = alert_file_path(state_dir);
  const std::string draft = path + ".new";
  const UniqueFd out(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (out && file.SerializeToFileDescriptor(out.get()) && fsync(out.get()) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int code = errno;
  unlink(draft.c_str());
  throw Error("cannot write " + path, errno_text(code), "make room, or check its permissions");
}

}  // namespace kheat
