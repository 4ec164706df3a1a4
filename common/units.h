#pragma once

#include <string_view>

#include "common/error.h"
#include "common/time.h"

// Quantities that people write in more than one convention.
namespace kheat {

// The text has two readings. The fix spells out both.
class AmbiguousInput : public UsageError {
 public:
  using UsageError::UsageError;
};

// As parse_duration, for a caller that accepts at most `longest`. That limit can settle what "M"
// means: "5M" is five minutes if five months would exceed it. The caller checks the limit itself.
Nanos parse_duration_up_to(std::string_view text, Nanos longest);

// Throws AmbiguousInput if the text starts with a number such as "1.500" or "1,500", whose mark is
// a decimal point in some countries and groups thousands in others.
void refuse_unclear_mark(std::string_view text);

}  // namespace kheat
