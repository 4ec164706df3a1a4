#include "daemon/model/timed.h"

#include <algorithm>

namespace kheat {

void Timing::add(const Timing& other) {
  if (other.count > 0) shortest = count == 0 ? other.shortest : std::min(shortest, other.shortest);
  longest = std::max(longest, other.longest);
  count += other.count;
  total += other.total;
  auto at = histogram.begin();
  for (const auto& bucket : other.histogram) {
    while (at != histogram.end() && at->first < bucket.first) ++at;
    if (at != histogram.end() && at->first == bucket.first) {
      at->second += bucket.second;
    } else {
      at = histogram.insert(at, bucket);
    }
  }
}

}  // namespace kheat
