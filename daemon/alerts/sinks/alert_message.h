#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kheat/v1/alerts.pb.h"

namespace kheat {

// An alert as a person reads it, for each service to lay out in its own way. Every text is one
// printable line without markup, and is not empty. Only labels and `state` are sure to hold no name
// that a user chose.
//
// Names are shortened so that the whole fits the tightest service, Discord, even if each of their
// characters needs an escape.
struct AlertMessage {
  static constexpr std::size_t kLongestLine = 100;  // of a listing, in bytes

  enum class Tone : std::uint8_t { good, info, warning, critical };

  struct Fact {
    std::string label;
    std::string text;
  };
  // Lines for a fixed-width font.
  struct Listing {
    std::string label;
    std::vector<std::string> lines;
  };

  std::string state;    // "firing", "blind", "resolved" or "test"
  std::string summary;  // "db1: module zfs takes 84% of one CPU (usually 0.3%)"
  Tone tone = Tone::info;
  std::vector<Fact> facts;  // at least one
  std::vector<Listing> listings;

  std::string title() const { return '[' + state + "] " + summary; }
};

AlertMessage alert_message(const v1::Alert& alert, const std::string& host);

// printable(text) in at most `most` bytes. What is too long loses its middle, since a sentence
// about a long name has its figures at the end.
std::string one_line(std::string_view text, std::size_t most);

}  // namespace kheat
