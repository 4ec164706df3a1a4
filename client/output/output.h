#pragma once

#include <cstddef>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

namespace kheat {

// Nobody reads standard output any more, as after `| head`. That is no failure.
class ReaderGone : public std::exception {};

// Sets errno if it fails.
bool write_fully(int descriptor, std::string_view text);

// Writes results to standard output at once. Throws ReaderGone, or Error.
void print(std::string_view text);

// Writes a line that is not a result to standard error.
void tell(std::string_view line);

// The width of the terminal on standard output, if it is one.
std::optional<std::size_t> terminal_width();

// Where `-o FILE` goes: standard output for "" and "-". Made before a long wait, so that a path
// that cannot be written is refused early. A regular file is replaced whole or not at all.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  bool is_stdout() const { return path_.empty(); }
  void write(std::string_view content) const;

 private:
  std::string path_;
};

}  // namespace kheat
