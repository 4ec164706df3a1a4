#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kheat/v1/annotate.pb.h"

namespace kheat {

// Reads source files with the rights of whoever runs kheat, each one once. One thread.
class SourceFiles {
 public:
  // A file is looked for below each of `folders`, by ever shorter ends of its path, and then where
  // it was compiled.
  explicit SourceFiles(std::vector<std::string> folders) : folders_(std::move(folders)) {}

  // Empty if it was not found.
  const std::vector<std::string>& lines(const std::string& path);

 private:
  std::vector<std::string> folders_;
  std::map<std::string, std::vector<std::string>> files_;
};

std::string without_tabs(std::string_view text);

// Gives each source row its text, where it has none.
void add_source_text(v1::AnnotateAnswer& answer, SourceFiles& files);

// The source with its costs, the hottest file first. Files without samples are left out, unless
// `all` is set.
std::string source_text(const v1::AnnotateAnswer& answer, SourceFiles& files, bool all);

}  // namespace kheat
