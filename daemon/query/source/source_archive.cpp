#include "daemon/query/source/source_archive.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "daemon/model/bounds.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/script_lines.h"
#include "daemon/query/source/expanded_window.h"

namespace kheat {

// Adds the sites on the rows' stacks to the table. It visits each stack node at most twice.
class SourceArchive::SiteFinder : public RowSink {
 public:
  SiteFinder(const SourceArchive& source, bool weighs) : source_(source), weighs_(weighs) {}

  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    scripts_.enter(catalog);
    by_function_.assign(catalog.functions.size(), nullptr);
    by_image_.assign(catalog.images.size(), nullptr);
    for (std::vector<bool>& seen : seen_) seen.assign(catalog.stacks.size(), false);
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      bool is_return = false;
      for (StackId at = row.stack; at != kNone && !seen_.at(is_return ? 1 : 0)[at];
           at = catalog_->stacks[at].caller) {
        seen_.at(is_return ? 1 : 0)[at] = true;
        if (site_at(at, is_return) != nullptr) note_user(at, row, window.end);
        is_return = is_called(*catalog_, at);
      }
      if (weighs_) weigh(row);
    }
  }

 private:
  static constexpr std::size_t kMostPids = 4;

  SiteTable::Site* site_at(StackId node, bool is_return) {
    const auto offset = SiteTable::site_of(*catalog_, catalog_->stacks[node].frame, is_return);
    if (!offset) return nullptr;
    const FunctionId function = catalog_->function_of(node);
    SiteTable::Sites*& sites = by_function_[function];
    if (sites == nullptr) sites = &source_.met_->sites.sites_of(*catalog_, function);
    return &(*sites)[*offset];
  }

  // A process is the way to a file in a container. The highest pids are the likeliest to be alive.
  void note_user(StackId node, const Row& row, WallTime time) {
    SiteTable::ImageSites*& image = by_image_[catalog_->image_of(node)];
    if (image == nullptr) {
      image = &source_.met_->sites.image_of(*catalog_, catalog_->function_of(node));
    }
    image->first_seen = std::min(image->first_seen, time);
    if (const std::uint32_t pid = catalog_->threads[row.thread].pid) image->pids.insert(pid);
    if (image->pids.size() > kMostPids) image->pids.erase(image->pids.begin());
  }

  void weigh(const Row& row) {
    source_.met_->whole += row.weight.value;
    // Whoever asks only for lines has an answer for this row, and needs no debug package.
    if (!source_.filter_.inline_frames() && scripts_.behind(row) != kNone) return;
    const Frame& leaf = catalog_->frames[catalog_->stacks[row.stack].frame];
    if (SiteTable::Site* site = site_at(row.stack, false)) {
      site->running += row.weight.value;
    } else if (leaf.offset == kAnyOffset && leaf.line == 0) {
      source_.met_->unplaced += row.weight.value;
    }
  }

  const SourceArchive& source_;
  bool weighs_;
  const Catalog* catalog_ = nullptr;
  ScriptCallers scripts_;
  std::vector<SiteTable::Sites*> by_function_;
  std::vector<SiteTable::ImageSites*> by_image_;
  std::array<std::vector<bool>, 2> seen_;  // by stack node: as an exact address, and as a return
};

bool needs_source(const v1::Filter& filter, std::string_view by) {
  return by == "line" || (filter.inline_frames() &&
                          (by.empty() || by == "function" || !filter.functions().empty()));
}

SourceArchive::SourceArchive(const QueryInput& input, const v1::Filter& filter, std::string_view by,
                             code::LocateFunction locate)
    : stored_(input), filter_(filter) {
  if (needs_source(filter, by)) locate_ = std::move(locate);
  if (locate_ && has_several_hosts(input)) {
    for (const QueryInput& host : each_host(input)) {
      auto& part = hosts_.emplace_back(std::make_unique<SourceArchive>(host, filter, by, locate_));
      part->met_ = met_;
      part->is_part_ = true;
    }
  }
  // Until the look-up it is not known which stacks have an inlined function.
  if (!filter.inline_frames()) return;
  filter_.clear_functions();
  filter_.clear_function_modules();
}

QueryInput SourceArchive::input() const {
  return {locate_ ? *this : stored_.archive,
          stored_.range,
          stored_.loaded_images,
          stored_.cancelled,
          stored_.host,
          stored_.owned};
}

std::vector<HostArchive> SourceArchive::hosts() const {
  std::vector<HostArchive> all;
  all.reserve(hosts_.size());
  for (const auto& part : hosts_) all.push_back({part->stored_.host, part.get()});
  return all;
}

void SourceArchive::scan(TimeRange range, const Needs& needs, const Visit& visit) const {
  const bool weighs = range == stored_.range && !(is_part_ && std::exchange(weighed_, true));
  met_->sites.enter_host(stored_.host);
  if (weighs && !is_part_) {
    met_->whole = met_->unplaced = 0;
    met_->sites.forget_weights();
  }
  // With the view's own needs, both passes read the same tiers of history.
  Needs whole_stacks = needs;
  whole_stacks.leaves = false;
  SiteFinder finder(*this, weighs);
  scan_rows_if_any(narrowed(stored_, range), filter_, whole_stacks, finder);
  met_->sites.look_up(stored_, locate_, met_->whole);
  stored_.archive.scan(range, needs, [&](const WindowPtr& window) {
    return visit(window->catalog ? expanded_window(*window, met_->sites) : window);
  });
}

void SourceArchive::add_notices(v1::Coverage& coverage) const {
  if (met_->whole == 0) return;
  met_->sites.add_notices(met_->whole, coverage);
  const double share = static_cast<double>(met_->unplaced) / static_cast<double>(met_->whole);
  if (share < kShareThatHurts) return;
  add_bound(coverage, "folded_offsets", "",
            fmt::format("No source lines or inlined functions for {:.0f}% of this: history has "
                        "kept only the function. {}",
                        100 * share, text_of(Bound::history_rows).remedy));
}

}  // namespace kheat
