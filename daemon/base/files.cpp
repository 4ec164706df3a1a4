#include "daemon/base/files.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <memory>

#include "common/text.h"
#include "common/unique_fd.h"

namespace kheat {
namespace {

// Hands over the file piece by piece, until its end (true) or a failure or refusal (false).
bool read_pieces(const std::string& path, const std::function<bool(std::string_view)>& take) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) return false;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t size = ::read(file.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) return size == 0;
    if (!take({buffer.data(), static_cast<std::size_t>(size)})) return false;
  }
}

}  // namespace

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  std::string content;
  const bool whole = read_pieces(path, [&](std::string_view piece) {
    content += piece;
    if (content.size() > limit) errno = EFBIG;
    return content.size() <= limit;
  });
  if (!whole) return std::nullopt;
  return content;
}

std::optional<std::int64_t> read_number(const std::string& path) {
  const std::optional<std::string> content = read_file(path, 4096);
  if (!content) return std::nullopt;
  return parse_integer<std::int64_t>(trim(*content));
}

bool for_each_line(const std::string& path, const std::function<void(std::string_view)>& visit) {
  std::string pending;
  const bool whole = read_pieces(path, [&](std::string_view piece) {
    pending += piece;
    std::size_t start = 0;
    for (std::size_t end = 0; (end = pending.find('\n', start)) != std::string::npos;) {
      visit(std::string_view(pending).substr(start, end - start));
      start = end + 1;
    }
    pending.erase(0, start);
    return true;
  });
  if (whole && !pending.empty()) visit(pending);
  return whole;
}

std::vector<std::string> list_directory(const std::string& path) {
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> directory(::opendir(path.c_str()), close);
  std::vector<std::string> names;
  if (!directory) return names;
  while (const dirent* entry = ::readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

bool path_exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

}  // namespace kheat
