#pragma once

#include <stdexcept>
#include <string>

namespace kheat {

// The one error type: what failed, why, and what to do about it. Cause and fix may be empty.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& what, std::string cause = {}, std::string fix = {});

  const std::string& cause() const { return cause_; }
  const std::string& fix() const { return fix_; }

  // The "error:", "cause:" and "fix:" lines, safe to print on a terminal.
  std::string describe() const;

 private:
  std::string cause_;
  std::string fix_;
};

// The request itself is wrong, so trying again cannot help: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

// An errno value in words, such as "permission denied".
std::string errno_text(int code);

}  // namespace kheat
