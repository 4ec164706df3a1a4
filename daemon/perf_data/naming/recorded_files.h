#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "daemon/perf_data/format/records.h"
#include "daemon/perf_data/naming/sources.h"
#include "daemon/symbols/user/mapped_files.h"

namespace kheat::perf {

// The programs and libraries that a recording maps. Each is indexed by the helper when a sample
// first meets it, and only from a file that is known to be the recorded build.
class RecordedFiles {
 public:
  explicit RecordedFiles(const Sources& sources) : sources_(sources) {}

  // Null for memory that no file stands behind. Reads nothing.
  std::shared_ptr<user::MappedFile> intern(const Mapping& mapping, MonoTime time);

  // For a file from intern(). It blocks while the file is indexed. If that fails, the content's
  // bound says why.
  const user::FileContent& content_of(user::MappedFile& file) {
    if (file.versions.empty()) load(static_cast<File&>(file));
    return *file.versions.front().content;
  }

 private:
  struct File : user::MappedFile {
    std::string build_id;
    bool is_late_id = false;  // see IndexBuild
    bool is_32_bit = false;
    // Of its first mapping.
    MonoTime mapped{};
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  std::string late_id_of(const user::FileId& id, std::string_view recorded_path) const;
  void load(File& file);
  std::shared_ptr<user::FileContent> index(const File& file, std::string& problem);

  Sources sources_;
  std::map<std::pair<user::FileId, std::string>, std::shared_ptr<File>> files_;
  std::map<std::string, std::shared_ptr<user::FileContent>> by_build_;
};

}  // namespace kheat::perf
