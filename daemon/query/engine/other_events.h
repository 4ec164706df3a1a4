#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// What a filter's events after the first come to, for each row of a view of the first. All are
// counted over the windows in which all were on.
class OtherEvents {
 public:
  // Scans the range with a filter for one event, and fills in the weight of each row by its number.
  using Scan = std::function<v1::Coverage(const v1::Filter&, std::vector<Weight>&)>;

  // `filters` is what filters_by_event() gives. Adds each other event's total, and whatever limits
  // it, to the first event's coverage.
  OtherEvents(std::span<const v1::Filter> filters, v1::Coverage& coverage, const Scan& scan);

  // For a TopRow or a ModuleRow, whose weight in the first event is `first`.
  template <typename Row>
  void describe(std::size_t number, const Weight& first, Row& row) const {
    for (const Counted& event : events_) {
      (*row.mutable_other_counts())[event.name] = weight_in(event, number).value;
    }
    if (const auto ratio = instructions_per_cycle(number, first)) {
      row.set_instructions_per_cycle(*ratio);
    }
  }

 private:
  struct Counted {
    std::string name;
    std::vector<Weight> weights;
  };

  static Weight weight_in(const Counted& event, std::size_t number) {
    return number < event.weights.size() ? event.weights[number] : Weight{};
  }
  std::optional<double> instructions_per_cycle(std::size_t number, const Weight& first) const;

  Counted first_;
  std::vector<Counted> events_;
};

}  // namespace kheat
