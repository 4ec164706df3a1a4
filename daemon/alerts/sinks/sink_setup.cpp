#include "daemon/alerts/sinks/sink_setup.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <filesystem>

#include "common/error.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/process/privilege.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestToken = 8192;

std::string read_text_file(const std::string& path, std::size_t limit) {
  std::optional<std::string> content = read_file(path, limit);
  if (!content) throw Error("cannot read " + path, errno_text(errno));
  if (content->starts_with("\xef\xbb\xbf")) content->erase(0, 3);
  return std::move(*content);
}

// A pipe or a terminal would keep its reader waiting without end.
std::string regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error("cannot read " + path, "it is not a regular file");
  }
  return path;
}

bool has_header_name(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  return !name.empty() && name.size() < line.size() &&
         std::all_of(name.begin(), name.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

void check_header(std::string_view line, std::size_t number, const SinkOptions& sink) {
  const auto refuse = [&](std::string_view why) {
    return Error("cannot use " + sink.headers_file, fmt::format("line {} {}", number, why));
  };
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; };
  if (!has_header_name(line) || line.find(':') + 1 == line.size() ||
      std::any_of(line.begin(), line.end(), is_control)) {
    throw refuse("is not of the form \"Name: value\"");
  }
  const std::string name = lower_case(line.substr(0, line.find(':')));
  if (name == "content-length" || name == "transfer-encoding") {
    throw refuse("sets a header that only kheatd can know");
  }
  if (name == "authorization" && !sink.token_file.empty()) {
    throw refuse("sets Authorization, and so does token_file");
  }
}

// By the mode alone. A file with an access list is given the benefit of the doubt.
bool mode_allows(const std::filesystem::path& path, const Identity& user, mode_t wanted) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  const unsigned shift = status.st_uid == user.uid ? 6 : status.st_gid == user.gid ? 3 : 0;
  return ((status.st_mode >> shift) & wanted) == wanted ||
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

// What follows "#!"; empty for any other program.
std::string interpreter_of(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 256> start{};
  const ssize_t size = file ? read(file.get(), start.data(), start.size()) : 0;
  std::string_view line(start.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  if (!line.starts_with("#!")) return {};
  line.remove_prefix(std::min(line.find_first_not_of(" \t", 2), line.size()));
  return std::string(line.substr(0, line.find_first_of(" \t\n")));
}

void check_program(const std::string& path, const std::string& user_name,
                   const std::optional<Identity>& user) {
  const auto refuse = [&path](const std::string& why) { return Error("cannot run " + path, why); };
  std::error_code failure;
  const std::filesystem::path real = std::filesystem::canonical(path, failure);
  if (failure) throw refuse(errno_text(failure.value()));
  if (!std::filesystem::is_regular_file(real, failure)) throw refuse("it is not a regular file");
  if (struct statvfs mount{}; statvfs(real.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC)) {
    throw refuse("its file system is mounted noexec");
  }
  const std::string interpreter = interpreter_of(real);
  if (interpreter.ends_with('\r')) throw refuse("its lines end as on Windows");
  if (!interpreter.empty() && !path_exists(interpreter)) {
    throw refuse("there is no interpreter " + interpreter);
  }
  if (!user) {
    if (access(real.c_str(), X_OK) != 0) throw refuse(errno_text(errno));
    return;
  }
  if (!mode_allows(real, *user, interpreter.empty() ? S_IXOTH : S_IXOTH | S_IROTH)) {
    throw refuse(fmt::format("its mode does not let user {} run it", user_name));
  }
  for (std::filesystem::path folder = real; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (mode_allows(folder, *user, S_IXOTH)) continue;
    throw refuse(fmt::format("user {} may not enter {}", user_name, folder.string()));
  }
}

}  // namespace

std::string read_token(const std::string& path) {
  const std::string content = read_text_file(path, kLargestToken);
  const std::string_view token = trim(content);
  if (token.empty() ||
      !std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw Error("cannot use " + path, "it does not hold exactly one word",
                "put the token alone in the file");
  }
  return std::string(token);
}

std::string find_command(const std::string& name) {
  if (name.starts_with('/')) return name;
  for (const std::string_view folder : split(kSinkSearchPath, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); path_exists(path)) return path;
  }
  throw Error(fmt::format("there is no command \"{}\"", name));
}

std::string read_token(const SinkOptions& sink) {
  return sink.token_file.empty() ? "" : read_token(regular_file(sink.token_file));
}

std::vector<std::string> read_headers(const SinkOptions& sink) {
  std::vector<std::string> headers;
  if (sink.headers_file.empty()) return headers;
  const std::string content = read_text_file(regular_file(sink.headers_file), 4 * kLargestToken);
  std::size_t number = 0;
  for (const std::string_view whole : split(content, '\n')) {
    ++number;
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#')) continue;
    check_header(line, number, sink);
    headers.emplace_back(line);
  }
  return headers;
}

std::string read_certificates(const SinkOptions& sink) {
  if (sink.ca_file.empty()) return {};
  std::string content = read_text_file(regular_file(sink.ca_file), 1U << 20U);
  if (content.find("CERTIFICATE-----") == std::string::npos ||
      content.find('\0') != std::string::npos) {
    throw Error("cannot use " + sink.ca_file, "it holds no certificates in PEM");
  }
  return content;
}

std::vector<std::string> sink_warnings(const SinkOptions& sink) {
  std::vector<std::string> warnings;
  const auto passes = [&](std::string_view fix, const auto& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      warnings.push_back(
          printable(fmt::format("Sink {} cannot work: {}{}{}. {}", sink.name, error.what(),
                                error.cause().empty() ? "" : ": ", error.cause(), fix)));
      return false;
    }
  };
  std::optional<Identity> user;
  passes("Add that user, or name another.", [&] { user = identity_of(sink.user); });
  if (geteuid() != 0) user.reset();
  if (sink.type == SinkOptions::Type::command) {
    passes("Install the program, or correct its command.",
           [&] { check_program(find_command(sink.command.front()), sink.user, user); });
    return warnings;
  }
  const std::string_view mend_file = "Correct the file, or its path.";
  passes(mend_file, [&] { read_token(sink); });
  passes(mend_file, [&] { read_headers(sink); });
  if (passes(mend_file, [&] { read_certificates(sink); }) && !sink.ca_file.empty() &&
      !lower_case(sink.url).starts_with("https:")) {
    warnings.push_back(fmt::format(
        "Sink {} sends in the clear, so its ca_file is not used. Start its url with https://.",
        sink.name));
  }
  return warnings;
}

}  // namespace kheat
