#include "daemon/query/findings/why.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/findings/finding_text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kMostFindings = 20;
// Less is not worth a reader's time, whatever share of some small workload it is.
constexpr double kLeastFindingCores = 0.1;
constexpr Nanos kLongEnough = 10 * kSecond;
constexpr Nanos kMoment = 2 * kSecond;
constexpr double kLeastCoresOfMoment = 0.5;
// The CPU time of a harmful finding is only a part of its harm: tasks also sleep on it.
constexpr double kWeightOfHarm = 3;
// The rest of what a troubled process does in the kernel is mostly the way to its trouble.
constexpr double kExplainedShare = 0.25;
// Fewer samples on each CPU cannot tell a trouble from chance.
constexpr double kFewestSamplesToJudge = 50;

class Survey : public RowSink {
 public:
  void add(const WindowRows& window, std::span<const Row> rows) override {
    meter_.read(window);
    for (const auto& [trouble, cost] : meter_.costs(rows)) {
      troubles[trouble].push_back({{window.start, window.end}, window.covered, cost});
    }
    for (const Row& row : rows) {
      all.add(*window.catalog, row);
      if (in_kernel(row.context)) kernel += row.weight.value;
    }
    add_facts(facts, *window.facts);
    covered += window.covered;
  }
  void leave(const Catalog& catalog) override { all.leave(catalog); }

  std::map<Trouble, std::vector<Episode>> troubles;
  Parts all;
  std::int64_t kernel = 0;
  HostFacts facts;
  Nanos covered{};

 private:
  TroubleMeter meter_;
};

double gravity(const TroubleRecord& record) {
  return static_cast<double>(record.episode.cost) *
         (record.trouble.rule->harmful || record.trouble.rule == &kCpuThrottled ? kWeightOfHarm
                                                                                : 1);
}

// Worst first. Kernel work that matches nothing comes after all that has a name.
std::vector<TroubleRecord> worst_troubles(const Survey& survey, bool scoped) {
  std::vector<TroubleRecord> records;
  for (const auto& [trouble, windows] : survey.troubles) {
    // These are about the whole host, of which one process tree shows too little.
    if (scoped && (trouble.rule == &kSteal || trouble.rule == &kMemoryPressure)) continue;
    const std::optional<Episode> episode = worst_episode(windows, kLongEnough, survey.covered);
    if (episode && ratio(Nanos(episode->cost), episode->active) >= kLeastFindingCores) {
      records.push_back({trouble, *episode});
    }
  }
  keep_first(records, kMostFindings, [](const TroubleRecord& a, const TroubleRecord& b) {
    return std::pair(a.trouble.rule != &kKernelTime, gravity(a)) >
           std::pair(b.trouble.rule != &kKernelTime, gravity(b));
  });
  return records;
}

// Whether `effect` only repeats what `cause` says.
bool explains(const TroubleRecord& cause, const TroubleRecord& effect) {
  if (cause.trouble.rule->signs == 0 || cause.episode.range.to <= effect.episode.range.from ||
      effect.episode.range.to <= cause.episode.range.from) {
    return false;
  }
  if (effect.trouble.rule == &kMemoryPressure) {
    return (cause.trouble.rule->signs & (kReclaims | kCompacts)) != 0;
  }
  if (effect.trouble.rule == &kTracedContention) return cause.trouble.rule->signs == kContends;
  if (effect.trouble.rule != &kKernelTime) return false;
  Shares doers;
  cause.involved.doers.list_processes(kSecond, doers);
  return std::ranges::any_of(doers, [&](const v1::Share& doer) {
    return doer.name() == effect.trouble.subject &&
           doer.cores() >= kExplainedShare * to_seconds(Nanos(effect.episode.cost));
  });
}

std::vector<TroubleRecord> without_effects(const std::vector<TroubleRecord>& records) {
  std::vector<TroubleRecord> causes;
  for (const TroubleRecord& record : records) {
    const bool explained = std::ranges::any_of(
        records, [&](const TroubleRecord& cause) { return explains(cause, record); });
    if (!explained && record.covered > 0ns) causes.push_back(record);
  }
  return causes;
}

void describe_time(const Survey& survey, v1::WhyAnswer& answer) {
  answer.set_kernel_cores(cores_of(survey.kernel, answer.coverage()));
  answer.set_user_cores(cores_of(survey.all.weight.value - survey.kernel, answer.coverage()));
  survey.all.doers.list_processes(survey.covered, *answer.mutable_processes());
  list_heaviest(survey.all.subsystems, survey.covered, *answer.mutable_subsystems());
  list_heaviest(survey.all.syscalls, survey.covered, *answer.mutable_syscalls());
  for (const auto& [name, kind] : {std::pair("cpu", FactKind::cpu_pressure),
                                   {"memory", FactKind::memory_pressure},
                                   {"io", FactKind::io_pressure}}) {
    const auto fact = survey.facts.find({kind});
    if (fact == survey.facts.end()) continue;
    (*answer.mutable_pressure())[name] = std::min(1.0, ratio(Nanos(fact->second), survey.covered));
  }
}

// A healthy job has such moments too, so the worst is only mentioned.
void note_brief_trouble(const Survey& survey, v1::WhyAnswer& answer) {
  std::optional<TroubleRecord> worst;
  for (const auto& [trouble, windows] : survey.troubles) {
    const std::optional<Episode> episode = worst_episode(windows, kMoment, survey.covered);
    if (episode && trouble.rule != &kKernelTime && !trouble.is_withheld() &&
        (!worst || episode->cost > worst->episode.cost) &&
        ratio(Nanos(episode->cost), episode->active) >= kLeastCoresOfMoment) {
      worst = {trouble, *episode};
    }
  }
  if (!worst) return;
  const auto& [rule, subject, kind] = worst->trouble;
  answer.add_notices(fmt::format(
      "Too brief to be a finding: {}{}{} for {}, from {}.", rule->id, subject.empty() ? "" : " ",
      subject, format_duration(std::chrono::round<std::chrono::seconds>(worst->episode.active)),
      format_rfc3339(worst->episode.range.from)));
}

// An all-clear is given only for what could be judged.
std::string verdict_of(const v1::WhyAnswer& answer) {
  const v1::Coverage& coverage = answer.coverage();
  if (answer.rows().empty()) {
    if (coverage.kernel_hidden()) {
      return "The kernel hides its addresses, so its work cannot be judged.";
    }
    if (coverage.covered_seconds() * coverage.frequency() < kFewestSamplesToJudge) {
      return "Too little was sampled to judge. Ask about a longer time.";
    }
    return "Nothing is wrong.";
  }
  const v1::Finding& worst = answer.rows(0);
  if (worst.id() == kKernelTime.id) {
    return "The kernel is busy, with nothing that is known to be wrong.";
  }
  return fmt::format("The {} is {}.",
                     answer.rows().size() + answer.omitted() > 1 ? "main trouble" : "trouble",
                     in_sentence(worst.title()));
}

}  // namespace

v1::WhyAnswer why_view(const v1::WhyRequest& request, const QueryInput& input) {
  refuse_measure(request.filter());
  v1::WhyAnswer answer;
  Survey survey;
  *answer.mutable_coverage() = scan_rows(input, request.filter(), {.functions = false}, survey);
  if (survey.covered > 0ns) describe_time(survey, answer);

  std::vector<TroubleRecord> records = worst_troubles(survey, answer.coverage().scoped());
  if (!records.empty()) {
    study_episodes(input, request.filter(), records);
    records = without_effects(records);
    answer.set_omitted(keep_first(records, request.limit()));
    study_past(input, request.filter(), records);
  }
  for (const TroubleRecord& record : records) {
    *answer.add_rows() = describe_trouble(record, input, request.filter());
  }
  if (records.empty()) note_brief_trouble(survey, answer);
  answer.set_summary(verdict_of(answer));
  if (survey.all.lacks_owners) {
    answer.add_notices(
        "Some of this was recorded before kheat kept subsystems, pressure and throttling, so only "
        "its stacks could be judged.");
  }
  return answer;
}

}  // namespace kheat
