#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "daemon/alerts/rules/rule.h"
#include "daemon/model/archive.h"

namespace kheat {

// Alerts are compared over this much of the time before one of them fires or lasts.
inline constexpr Nanos kIncidentSpan = 10 * kSecond;

struct FiringAlert {
  std::uint64_t id = 0;
  const AlertRule* rule = nullptr;
  AlertSubject subject;
};

using AlertPairs = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

// The ids of the pairs of alerts that share stacks in a range, and so are one incident.
//
// Two modules do if one calls the other in a few samples. More cannot be asked, since a layer such
// as dm-crypt hands most of its work to a thread of its own. Any other two do if a fifth of the
// lesser one's samples are also the other's. Alerts on different measures never do.
//
// It compares the last 64 alerts that are given, and reads the range's last minute at most.
AlertPairs alerts_sharing_stacks(const Archive& archive, std::vector<FiringAlert> alerts,
                                 TimeRange range);

}  // namespace kheat
