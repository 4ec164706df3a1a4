#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/time.h"

namespace kheat {

// One value of a TOML file, with its location. Every accessor throws a UsageError that names the
// file, the line and the key. A number or a boolean may also be written in quotes.
struct Setting {
  enum class Shape : std::uint8_t { scalar, list, table };

  std::string file;
  std::uint32_t line = 0;
  std::string path;  // "sampling.frequency"; empty for the whole file
  std::string key;   // the last part of `path`, in lower case and with "_" for "-"
  Shape shape = Shape::scalar;
  std::string scalar;
  std::vector<Setting> children;  // in the file's order

  UsageError error(const std::string& cause, const std::string& fix = {}) const;

  // For tables. expect_keys() refuses a key that is not in `keys`, and suggests the nearest one.
  void expect_keys(const std::vector<std::string>& keys) const;
  const Setting* find(std::string_view name) const;
  const Setting& need(std::string_view name, const std::string& example) const;

  // The entries of a list. A lone value is a list of one.
  std::vector<const Setting*> items() const;

  const std::string& text() const;
  std::vector<std::string> texts() const;
  std::string choice(const std::vector<std::string>& choices) const;
  std::set<std::string> choices(const std::vector<std::string>& allowed) const;
  std::string absolute_path() const;
  // The same, but the error does not quote the value, which may be the secret itself.
  std::string secrets_path() const;
  bool flag() const;
  // `unit`, such as "hz", may follow the number.
  std::uint64_t count(std::uint64_t least, std::uint64_t most, std::string_view unit = {}) const;
  Nanos duration(Nanos least, Nanos most) const;
  // "512 MB", "16MiB", "2g", or a number of bytes.
  std::uint64_t bytes(std::uint64_t least, std::uint64_t most) const;

  // Returns read(). An Error that it throws is rethrown with this setting's file, line and key.
  template <typename Read>
  auto explaining(Read read) const {
    try {
      return read();
    } catch (const Error& failure) {
      throw error(failure.what() + (failure.cause().empty() ? "" : ": " + failure.cause()),
                  failure.fix());
    }
  }

  // Returns parse(text()), with errors as in explaining().
  template <typename Parse>
  auto parsed(Parse parse) const {
    return explaining([&parse, &whole = text()] { return parse(whole); });
  }
};

// The whole file as a table. `file` is only its name, for errors.
Setting parse_settings(std::string_view text, const std::string& file);

}  // namespace kheat
