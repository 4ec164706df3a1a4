#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace kheat {

// "a", "a and b", "a, b and c", or beyond `most` words "a, b, c and 5 more".
inline std::string in_a_list(std::vector<std::string> words, std::size_t most) {
  if (const std::size_t count = words.size(); count > most) {
    words.resize(most);
    words.push_back(std::to_string(count - most) + " more");
  }
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) text += i + 1 == words.size() ? " and " : ", ";
    text += words[i];
  }
  return text;
}

}  // namespace kheat
