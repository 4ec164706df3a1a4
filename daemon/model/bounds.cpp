#include "daemon/model/bounds.h"

#include <fmt/core.h>

#include <array>
#include <cstddef>

namespace kheat {
namespace {

// By Bound.
constexpr auto kBoundTexts = std::to_array<BoundText>({
    {"history_keep", "history.keep", "Older history was deleted for its age.",
     "Raise history.keep to keep more."},
    {"history_size", "history.max_size", "Older history was deleted to make room.",
     "Raise history.max_size to keep more."},
    {"tree_size", "", "The tree has too many branches to rank the lightest, which are left out.",
     "Narrow it with a filter or a shorter range."},
    {"history_detail", "history.max_size", "Finer windows of this range were deleted to make room.",
     "Raise history.max_size to keep them longer."},
    {"history_rows", "", "have [other] for callers, function or process: history folds light rows.",
     "A shorter or more recent range has more detail."},
});

}  // namespace

const BoundText& text_of(Bound bound) { return kBoundTexts.at(static_cast<std::size_t>(bound)); }

std::optional<Bound> bound_numbered(std::uint64_t number) {
  if (number >= kBoundTexts.size()) return std::nullopt;
  return static_cast<Bound>(number);
}

std::string describe(Bound bound, std::optional<double> share) {
  const BoundText& text = text_of(bound);
  const std::string lead = share ? fmt::format("{:.0f}% of samples ", 100 * *share) : "";
  return fmt::format("{}{} {}", lead, text.effect, text.remedy);
}

}  // namespace kheat
