#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

namespace kheat {

// Takes fields off a binary record of the kernel's. Past its end it gives zeros.
class RecordReader {
 public:
  explicit RecordReader(std::string_view bytes) : rest_(bytes) {}

  template <typename Field>
  Field take() {
    Field field{};
    if (rest_.size() >= sizeof(field)) std::memcpy(&field, rest_.data(), sizeof(field));
    skip(sizeof(field));
    return field;
  }

  void skip(std::size_t bytes) { rest_.remove_prefix(bytes < rest_.size() ? bytes : rest_.size()); }
  std::string_view text() const { return rest_.substr(0, rest_.find('\0')); }
  std::size_t left() const { return rest_.size(); }

 private:
  std::string_view rest_;
};

}  // namespace kheat
