#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"

// The answer of `kheat why`, for people. All its text is made printable.
namespace kheat {

namespace v1 {
class Finding;
class WhyAnswer;
}  // namespace v1

// Where an answer came from, so that the command which goes deeper asks about the same.
struct WhySource {
  std::vector<std::string> options;  // such as "--file" and its value
  bool has_history = true;           // if not, that command gets no range
  bool ends_early = false;  // the answer does not reach the present, or the recording's end
};

// "A fork storm: 92.0% (usually 0.4%), since 03:00:12".
std::string finding_heading(const v1::Finding& finding, WallTime now);

// Each text is whole lines of at most the width. Only a command is never broken.
struct WhyParts {
  struct Finding {
    std::string heading;
    std::string details;
  };

  std::string verdict;
  std::vector<Finding> findings;  // one for each row of the answer
  std::string rest;               // where the time goes, and the notices
};

WhyParts why_parts(const v1::WhyAnswer& answer, WallTime now, std::size_t width);

// The last line of a finding, which says how to go deeper.
std::string deeper_line(std::string_view how);

// The parts in order, with a command after each finding.
std::string why_text(const v1::WhyAnswer& answer, const WhySource& source, WallTime now,
                     std::size_t width = 80);

}  // namespace kheat
