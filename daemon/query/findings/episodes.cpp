#include "daemon/query/findings/episodes.h"

#include <algorithm>

namespace kheat {
namespace {

void extend(std::optional<Episode>& episode, const Episode& window) {
  if (!episode) episode.emplace().range = window.range;
  episode->range.to = window.range.to;
  episode->active += window.active;
  episode->cost += window.cost;
}

}  // namespace

std::optional<Episode> worst_episode(std::span<const Episode> windows, Nanos long_enough,
                                     Nanos covered) {
  std::optional<Episode> all;
  std::optional<Episode> run;
  std::optional<Episode> worst;
  for (const Episode& window : windows) {
    if (run && window.range.from - run->range.to > kLongestPause) run.reset();
    extend(run, window);
    extend(all, window);
    if (run && run->active >= std::min(covered / 3, long_enough) &&
        (!worst || run->cost > worst->cost)) {
      worst = run;
    }
  }
  return !worst && all && all->active >= covered / 3 ? all : worst;
}

}  // namespace kheat
