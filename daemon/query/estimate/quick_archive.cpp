#include "daemon/query/estimate/quick_archive.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "daemon/model/bounds.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/scan.h"

namespace kheat {
namespace {

// Strata follow what summaries hold. A process or a function may have run only between the typical
// windows, and an estimate would then deny that it ran.
bool is_kept_by_summaries(const v1::Filter& filter, const QueryInput& input) {
  Needs needs{.processes = false, .functions = false};
  RowFilter(filter, RowFilter::Tests::rows).require(input, needs);
  return !needs.processes && !needs.functions;
}

// Whether the filter would match less in roll-ups. They lack threads and CPUs, and the oldest lack
// pids. --comm matches a thread's name too, wherever that is kept.
bool selects_by_detail(const v1::Filter& filter, const Resolution& kept) {
  return !filter.pids().empty() || !filter.tids().empty() || !filter.cpus().empty() ||
         (!filter.comms().empty() && !filter.comms_of_processes() && kept.threads);
}

// Takes the coarsest tier whose windows are no longer than `step`.
Needs rolled_up_to(Nanos step, Needs needs) {
  needs.threads = needs.cpus = needs.pids = false;
  needs.rough = true;
  needs.step = step;
  return needs;
}

// Scales the parts of a sum, and gives the rounding to later parts, so that they add up exactly.
template <typename Number>
class ExactScale {
 public:
  void expect(Number part) { before_ += part; }
  bool has_parts() const { return before_ > 0; }

  Number operator()(Number part, Number wanted) {
    if (before_ == 0) return 0;
    seen_ += part;
    const auto reached = static_cast<Number>(std::llround(
        static_cast<double>(wanted) * static_cast<double>(seen_) / static_cast<double>(before_)));
    return reached - std::exchange(given_, reached);
  }

 private:
  Number before_ = 0, seen_ = 0, given_ = 0;
};

struct GroupScale {
  ExactScale<std::uint64_t> samples, cycles;
  ExactScale<std::int64_t> value;
};

template <typename Entry>
std::uint32_t appended(std::vector<Entry>& table, Entry entry) {
  table.push_back(std::move(entry));
  return static_cast<std::uint32_t>(table.size() - 1);
}

// Makes rows that say only what their group does, in a copy of a catalog.
class OtherRows {
 public:
  OtherRows(const Catalog& catalog, const WorkGroups& groups)
      : catalog_(std::make_shared<Catalog>(catalog)), groups_(groups) {
    const LabelId other = label(kOtherName);
    thread_ = appended(catalog_->threads, {.process_name = other, .name = other});
  }

  Row row(const WorkGroups::Group& group, const Weight& weight) {
    const WorkGroups::NamedWork& work = groups_.work(group);
    const ImageId payer = image(group.payer);
    // A guest's time is charged to no image, and every function has one.
    const ImageId home =
        payer != kNone ? payer : appended(catalog_->images, {.name = std::string(kUnknownName)});
    const FunctionId function =
        appended(catalog_->functions, {.image = home, .name = std::string(kOtherName)});
    const FrameId frame = appended(catalog_->frames, {function, 0, kAnyOffset});
    const WorkId its_work = group.work == 0
                                ? kNone
                                : appended(catalog_->works, {work.subsystem, image(work.builtin),
                                                             label(work.entry), work.signs});
    return {{appended(catalog_->stacks, {kNone, frame}), thread_, payer, kAnyCpu, group.context,
             its_work},
            weight};
  }

  std::shared_ptr<const Catalog> catalog() const { return catalog_; }

 private:
  LabelId label(std::string_view text) {
    const auto found = std::ranges::find(catalog_->labels, text);
    if (found != catalog_->labels.end()) return found - catalog_->labels.begin();
    return appended(catalog_->labels, std::string(text));
  }

  ImageId image(ModuleId id) {
    if (id == kNone) return kNone;
    const Module& module = groups_.module(id);
    const auto found = std::ranges::find_if(catalog_->images, [&](const Image& image) {
      return image.kind == module.kind && image.kernel == module.kernel &&
             image.name == module.name;
    });
    if (found != catalog_->images.end()) return found - catalog_->images.begin();
    return appended(catalog_->images, {module.kind, module.kernel, module.name});
  }

  std::shared_ptr<Catalog> catalog_;
  const WorkGroups& groups_;
  ThreadId thread_ = kNone;
};

// Gives each group of the window's rows the stratum's total. Returns the samples of the groups that
// the window lacks.
std::uint64_t scale_rows(Window& window, const Stratum& stratum, WorkGroups& groups) {
  groups.enter(*window.catalog);
  std::vector<std::uint32_t> numbers;
  numbers.reserve(window.rows.size());
  for (const Row& row : window.rows) numbers.push_back(groups.number_of(row));
  std::vector<Weight> totals = stratum.groups;
  totals.resize(groups.groups().size());
  std::vector<GroupScale> scales(totals.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const Weight& weight = window.rows[i].weight;
    scales[numbers[i]].samples.expect(weight.samples);
    scales[numbers[i]].cycles.expect(weight.cycles);
    scales[numbers[i]].value.expect(weight.value);
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    auto& [samples, cycles, value] = scales[numbers[i]];
    const Weight& total = totals[numbers[i]];
    Weight& weight = window.rows[i].weight;
    weight = {samples(weight.samples, total.samples), value(weight.value, total.value),
              cycles(weight.cycles, total.cycles)};
  }

  std::optional<OtherRows> others;
  std::uint64_t lacking = 0;
  for (std::size_t number = 0; number < totals.size(); ++number) {
    if (totals[number].empty() || scales[number].value.has_parts()) continue;
    if (!others) others.emplace(*window.catalog, groups);
    window.rows.push_back(others->row(groups.groups()[number], totals[number]));
    lacking += totals[number].samples;
  }
  if (others) window.catalog = others->catalog();
  return lacking;
}

}  // namespace

QuickArchive::QuickArchive(const QueryInput& input, const v1::Filter& filter, const Budget& budget)
    : stored_(input), strata_(budget.windows) {
  // Recordings have no roll-ups or summaries, and the latter hold only CPU time.
  if (!input.archive.origin().empty() || !filter.measure().empty() || !filter.events().empty() ||
      selects_by_detail(filter, input.archive.resolution(input.range))) {
    return;
  }
  // Roll-ups of a minute if the budget has room for them all, and else the longest that there are.
  const Nanos length = input.range.to - input.range.from;
  step_ = std::cmp_less_equal(length / kMinute, budget.windows) ? kMinute : length;
  std::uint64_t samples = 0;
  std::size_t rollups = 0;
  scan_windows(input, rolled_up_to(step_, {.processes = false, .functions = false}),
               [&](const WindowPtr& window) {
                 strata_.add(*window);
                 ++windows_;
                 if (window->end - window->start > 2 * kSecond) ++rollups;
                 for (const Row& row : window->rows) samples += row.weight.samples;
               });
  if (samples <= budget.samples || rollups == 0) return;
  const bool estimates =
      budget.estimates && rollups > budget.windows && is_kept_by_summaries(filter, input);
  reading_ = estimates ? Reading::estimate : Reading::rollups;
}

QueryInput QuickArchive::input() const {
  if (reading_ == Reading::whole) return stored_;
  return {*this, stored_.range, stored_.loaded_images, stored_.cancelled};
}

Resolution QuickArchive::resolution(TimeRange range) const {
  return {std::max(stored_.archive.resolution(range).window, kMinute), false, false, false};
}

void QuickArchive::scan(TimeRange range, const Needs& needs, const Visit& visit) const {
  if (!needs.samples) return stored_.archive.scan(range, needs, visit);
  bool goes_on = true;
  const Visit pass_on = [&](const WindowPtr& window) { return goes_on = visit(window); };
  // A view may look back from its range.
  const WallTime start = std::clamp(stored_.range.from, range.from, range.to);
  if (range.from < start) stored_.archive.scan({range.from, start}, needs, pass_on);
  if (goes_on && reading_ == Reading::rollups && start < range.to) {
    const Nanos step = needs.step > 0ns ? std::min(needs.step, step_) : step_;
    stored_.archive.scan({start, range.to}, rolled_up_to(step, needs), pass_on);
  }
  for (std::size_t i = 0; goes_on && reading_ == Reading::estimate && i < strata_.size(); ++i) {
    const Window& sum = strata_[i].sum;
    const WallTime middle = sum.start + (sum.end - sum.start) / 2;
    if (middle >= range.from && middle < range.to) goes_on = visit(estimate(strata_[i], needs));
  }
}

WindowPtr QuickArchive::estimate(const Stratum& stratum, const Needs& needs) const {
  const auto window = std::make_shared<Window>(stratum.sum);
  WindowPtr typical;
  stored_.archive.scan(stratum.typical, rolled_up_to(step_, needs), [&](const WindowPtr& found) {
    if (found->catalog && (!typical || found->covered > typical->covered)) typical = found;
    return true;
  });
  // History may have let go of it since the summaries were read.
  window->catalog = typical ? typical->catalog : std::make_shared<const Catalog>();
  std::uint64_t folded = 0;
  if (typical && typical->covered > 0ns) {
    window->rows = typical->rows;
    window->tables = typical->tables;
    const double stretch = ratio(window->covered, typical->covered);
    for (MeasureTable& table : window->tables) {
      table.covered = scaled(table.covered, stretch);
      for (TableRow& row : table.rows) {
        row.amounts.total = scaled(Nanos(row.amounts.total), stretch).count();
      }
    }
    if (const auto found = typical->bounds.find(Bound::history_rows);
        found != typical->bounds.end()) {
      folded = static_cast<std::uint64_t>(static_cast<double>(found->second) * stretch);
    }
  }
  folded += scale_rows(*window, stratum, strata_.groups());
  if (folded > 0) window->bounds[Bound::history_rows] = folded;
  return window;
}

}  // namespace kheat
