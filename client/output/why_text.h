#pragma once

#include <cstddef>
#include <string>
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

// The verdict, the findings and where the time goes, in lines of at most `width`. Only a command is
// never broken.
std::string why_text(const v1::WhyAnswer& answer, const WhySource& source, WallTime now,
                     std::size_t width = 80);

}  // namespace kheat
