#include "daemon/query/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "common/error.h"
#include "daemon/query/views.h"

namespace kheat {
namespace {

// Hundreds of rows are tested at once, so the usual two would flag several in every diff.
constexpr double kNoiseDeviations = 3;

v1::TopAnswer side_of_diff(const v1::DiffRequest& request, const Source& source,
                           std::string_view option) {
  v1::TopRequest top;
  top.set_by(request.by());
  *top.mutable_filter() = request.filter();
  v1::TopAnswer answer = top_view(top, source);
  if (answer.coverage().covered_seconds() <= 0) {
    throw Error(fmt::format("there is nothing to compare in {}", option),
                fmt::format("nothing was sampled from {} to {}", format_rfc3339(source.range.from),
                            format_rfc3339(source.range.to)),
                "kheat events lists starts, stops and gaps");
  }
  return answer;
}

// What one sample adds to a row.
double cores_per_sample(const v1::TopAnswer& side) {
  if (side.matched_cores() > 0 && side.matched() > 0) {
    return side.matched_cores() / static_cast<double>(side.matched());
  }
  return 1 / (std::max(side.coverage().frequency(), 1U) * side.coverage().covered_seconds());
}

// Samples are taken to be Poisson counts. Had nothing changed, both sides would estimate one cost,
// each with a variance of that cost times its own grain.
double sampling_noise(const v1::DiffRow& row, double before_grain, double after_grain) {
  const double pooled = (row.before_cores() * after_grain + row.after_cores() * before_grain) /
                        (before_grain + after_grain);
  return kNoiseDeviations * std::sqrt(pooled * (before_grain + after_grain));
}

std::vector<v1::DiffRow> join_sides(const v1::TopAnswer& before, const v1::TopAnswer& after) {
  std::map<std::tuple<std::string, std::string, std::string>, v1::DiffRow> joined;
  for (const v1::TopAnswer* side : {&before, &after}) {
    for (const v1::TopRow& top : side->rows()) {
      const std::uint64_t samples = top.has_charged() ? top.charged() : top.self();
      const double cores = top.has_charged() ? top.charged_cores() : top.self_cores();
      if (samples == 0) continue;
      v1::DiffRow& row = joined[{top.name(), top.module(), top.kind()}];
      if (side == &before) {
        row.set_before_samples(row.before_samples() + samples);
        row.set_before_cores(row.before_cores() + cores);
      } else {
        row.set_after_samples(row.after_samples() + samples);
        row.set_after_cores(row.after_cores() + cores);
      }
    }
  }
  std::vector<v1::DiffRow> rows;
  for (auto& [identity, row] : joined) {
    row.set_name(std::get<0>(identity));
    row.set_module(std::get<1>(identity));
    row.set_kind(std::get<2>(identity));
    row.set_change_cores(row.after_cores() - row.before_cores());
    row.set_noise_cores(sampling_noise(row, cores_per_sample(before), cores_per_sample(after)));
    row.set_within_noise(std::abs(row.change_cores()) <= row.noise_cores());
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

v1::DiffAnswer diff_view(const v1::DiffRequest& request, const Source& before,
                         const Source& after) {
  const v1::TopAnswer earlier = side_of_diff(request, before, "--before");
  const v1::TopAnswer later = side_of_diff(request, after, "--after");
  v1::DiffAnswer answer;
  answer.set_by(later.by());
  *answer.mutable_before() = earlier.coverage();
  *answer.mutable_after() = *answer.mutable_coverage() = later.coverage();

  std::vector<v1::DiffRow> rows = join_sides(earlier, later);
  const auto sort_by = [&](auto rank) {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](const v1::DiffRow& a, const v1::DiffRow& b) { return rank(a) > rank(b); });
  };
  if (request.limit() != 0 && rows.size() > request.limit()) {
    sort_by([](const v1::DiffRow& row) {
      return std::tuple(!row.within_noise(), std::abs(row.change_cores()), row.after_cores());
    });
    answer.set_omitted(static_cast<std::uint32_t>(rows.size() - request.limit()));
    rows.resize(request.limit());
  }
  sort_by([](const v1::DiffRow& row) { return std::pair(row.change_cores(), row.after_cores()); });
  for (v1::DiffRow& row : rows) *answer.add_rows() = std::move(row);
  return answer;
}

}  // namespace kheat
