#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace kheat {

// A folder that stands in for "/", with whatever of /proc and /sys a test writes into it.
class FakeRoot {
 public:
  FakeRoot() : path_(testing::TempDir() + "kheat-root-XXXXXX") {
    EXPECT_TRUE(::mkdtemp(path_.data()));
  }
  FakeRoot(const FakeRoot&) = delete;
  FakeRoot& operator=(const FakeRoot&) = delete;
  ~FakeRoot() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

  void write(const std::string& file, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(path_ + file).parent_path());
    std::ofstream(path_ + file) << content;
  }

 private:
  std::string path_;
};

}  // namespace kheat
