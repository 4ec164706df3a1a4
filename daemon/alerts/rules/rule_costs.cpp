#include "daemon/alerts/rules/rule_costs.h"

#include <algorithm>

namespace kheat {

RowSource row_source_for(const AlertRule& rule) {
  return {rule.measure, std::ranges::count(rule.modules, "*") != 0};
}

RuleCosts CostReader::read(const AlertRule& rule, const WindowRows& window) {
  RuleCosts costs;
  if (window.rows.empty()) return costs;
  const std::vector<Image>& images = window.catalog->images;
  if (catalog_.lock() != window.catalog) {
    catalog_ = window.catalog;
    verdicts_.assign(images.size(), Verdict::untried);
  }
  std::map<ImageId, CostByCpu> by_image;
  for (const Row& row : window.rows) {
    Verdict& verdict = verdicts_[row.charged];
    if (verdict == Verdict::untried) {
      const Image& image = images[row.charged];
      verdict = rule.watches(image.kind, image.name) ? Verdict::watched : Verdict::ignored;
    }
    if (verdict == Verdict::watched && rule.watches(row)) {
      by_image[row.charged][rule.cpus ? row.cpu : kAnyCpu] += row.weight;
    }
  }
  for (const auto& [id, by_cpu] : by_image) {
    CostByCpu& merged = costs[{images[id].kind, images[id].name}];
    for (const auto& [cpu, weight] : by_cpu) merged[cpu] += weight;
  }
  return costs;
}

}  // namespace kheat
