#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kheat::user::v8 {

// Turns positions in a script's source into lines, by JavaScript's rules. V8 seldom has a table for
// that, so this counts line breaks. It reads the source in blocks, and only as far as it must.
class ScriptLines {
 public:
  static constexpr std::uint32_t kBlockSize = 8192;

  // Gives the characters from one position up to another.
  using ReadSource = std::function<std::u16string(std::uint32_t from, std::uint32_t to)>;
  // For each block that has been counted, the number of line breaks up to its end.
  using Counts = std::vector<std::uint32_t>;

  // It adds to `counts`, which must outlive it.
  ScriptLines(std::uint32_t size, ReadSource read, Counts& counts)
      : size_(size), read_(std::move(read)), counts_(counts) {}

  // Counted from 0.
  std::uint32_t line_at(std::uint32_t position);

 private:
  std::vector<std::uint32_t> breaks_in(std::uint32_t block) const;

  std::uint32_t size_;
  ReadSource read_;
  Counts& counts_;
  std::map<std::uint32_t, std::vector<std::uint32_t>> breaks_;  // by block
};

// The counts of one process's scripts. A bundle takes tens of milliseconds to count, and each
// request has a new parser, so those of large scripts are kept in the process's state.
class LineCounts {
 public:
  // Takes what saved() gave. It throws nothing, and drops what is damaged.
  explicit LineCounts(std::string_view saved);

  ScriptLines::Counts& of(std::uint64_t script_key);
  // The scripts that were asked for come first, for as long as there is room.
  std::string saved() const;

 private:
  struct Entry {
    ScriptLines::Counts counts;
    bool is_used = false;
  };

  std::map<std::uint64_t, Entry> scripts_;
};

}  // namespace kheat::user::v8
