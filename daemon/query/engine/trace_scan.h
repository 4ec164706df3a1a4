#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "daemon/model/window.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/trace.pb.h"

// What the views of traces share.
namespace kheat {

struct TraceCoverage {
  v1::Coverage coverage;
  v1::Tracing tracing;

  template <typename Answer>
  void copy_to(Answer& answer) const {
    *answer.mutable_coverage() = coverage;
    *answer.mutable_tracing() = tracing;
  }
};

// Visits each window that has a table of this measure, once `filter` has entered its catalog.
TraceCoverage scan_trace(const QueryInput& input, const Measure& measure, RowFilter& filter,
                         Needs needs,
                         const std::function<void(const Window&, const MeasureTable&)>& visit);

// `given`, or the first choice if that is empty. Throws UsageError if it is none of them.
std::string choice_of(const std::string& given, std::string_view option,
                      std::initializer_list<std::string_view> choices);

inline constexpr auto kMoreTime = [](const auto& a, const auto& b) {
  return a.total_ms() > b.total_ms();
};

}  // namespace kheat
