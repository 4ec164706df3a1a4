#include "daemon/kernel/mounts.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <set>

#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

// The kernel writes a space in a path as \040.
std::string without_octal_escapes(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto code = text[i] == '\\' && i + 3 < text.size()
                          ? parse_integer<std::uint8_t>(text.substr(i + 1, 3), 8)
                          : std::nullopt;
    plain += code ? static_cast<char>(*code) : text[i];
    if (code) i += 3;
  }
  return plain;
}

}  // namespace

std::vector<std::string> processes_by_namespace(const std::string& root, const std::string& kind,
                                                unsigned& hidden) {
  std::vector<std::string> entries = list_directory(root + "/proc");
  std::erase_if(entries, [](const std::string& entry) { return !parse_integer<unsigned>(entry); });
  entries.insert(entries.begin(), "self");
  std::set<ino_t> seen;
  std::vector<std::string> processes;
  for (const std::string& entry : entries) {
    std::string folder = fmt::format("{}/proc/{}", root, entry);
    struct stat status {};
    if (::stat(fmt::format("{}/ns/{}", folder, kind).c_str(), &status) != 0) {
      if (errno == EACCES || errno == EPERM) ++hidden;
    } else if (seen.insert(status.st_ino).second) {
      processes.push_back(std::move(folder));
    }
  }
  return processes;
}

std::vector<Mount> mounts_of(const std::string& process) {
  std::vector<Mount> mounts;
  for_each_line(process + "/mountinfo", [&](std::string_view line) {
    const std::vector<std::string_view> words = split(line, ' ');
    const auto dash = std::find(words.begin(), words.end(), "-");
    if (dash - words.begin() < 5 || words.end() - dash < 2) return;
    mounts.push_back({without_octal_escapes(words[4]), std::string(dash[1]), std::string(words[3]),
                      std::string(words.back()), process});
  });
  return mounts;
}

std::vector<Mount> list_mounts(const std::string& root) {
  std::vector<Mount> mounts;
  unsigned hidden = 0;  // a mount also shows as a reference to its module
  for (const std::string& process : processes_by_namespace(root, "mnt", hidden)) {
    std::ranges::move(mounts_of(process), std::back_inserter(mounts));
  }
  return mounts;
}

}  // namespace kheat
