#include "daemon/query/engine/filter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "common/glob.h"
#include "common/source_place.h"
#include "common/text.h"
#include "daemon/model/charging.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/task_names.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

constexpr std::size_t kMostPatterns = 1000;
constexpr std::size_t kLongestPattern = 4096;
// C++ templates have names of many kilobytes.
constexpr std::size_t kLongestFunctionPattern = 65536;

std::string as_lsmod_spells(std::string_view name) {
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  for (const std::string_view suffix : {".xz", ".zst", ".gz", ".ko"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  std::string spelt(name);
  std::replace(spelt.begin(), spelt.end(), '-', '_');
  return spelt;
}

std::bitset<kContextCount> contexts_of(const v1::Filter& filter) {
  std::bitset<kContextCount> contexts;
  if (filter.contexts().empty()) contexts.set();
  for (const std::string& name : filter.contexts()) {
    const std::optional<Context> context = context_named(lower_case(name));
    if (!context) {
      throw UsageError(fmt::format("{} is not a context", in_quotes(name)), "",
                       "use user, syscall, kthread, softirq, hardirq or guest");
    }
    contexts.set(static_cast<std::size_t>(*context));
  }
  if (!filter.kernel() && !filter.user()) return contexts;
  for (std::size_t i = 0; i < kContextCount; ++i) {
    const auto context = static_cast<Context>(i);
    const bool wanted =
        in_kernel(context) ? filter.kernel() : filter.user() && context == Context::user;
    if (!wanted) contexts.reset(i);
  }
  return contexts;
}

std::bitset<kSubsystemCount> subsystems_of(const v1::Filter& filter) {
  std::bitset<kSubsystemCount> subsystems;
  for (const std::string& name : filter.subsystems()) {
    if (const std::optional<Subsystem> subsystem = subsystem_named(lower_case(name))) {
      subsystems.set(static_cast<std::size_t>(*subsystem));
      continue;
    }
    std::vector<std::string_view> names;
    for (std::size_t i = 1; i < kSubsystemCount; ++i) {
      names.push_back(name_of(static_cast<Subsystem>(i)));
    }
    std::ranges::sort(names);
    throw UsageError(fmt::format("{} is not a subsystem", in_quotes(name)), "",
                     fmt::format("use one of {}", fmt::join(names, ", ")));
  }
  return subsystems;
}

// A stack is a thread's way through modules.
bool has_stacks(const Measure& measure) { return measure.has(kByModule) && measure.has(kByThread); }

template <typename Patterns>
std::vector<std::string> checked_patterns(const Patterns& patterns,
                                          std::size_t longest = kLongestPattern) {
  const auto too_long = [&](const std::string& glob) { return glob.size() > longest; };
  if (static_cast<std::size_t>(patterns.size()) > kMostPatterns ||
      std::any_of(patterns.begin(), patterns.end(), too_long)) {
    throw UsageError(
        "the filter is too large",
        fmt::format("an option takes at most {} patterns of {} bytes", kMostPatterns, longest),
        "use a glob, such as 'nf_*'");
  }
  return {patterns.begin(), patterns.end()};
}

// By image: whether one of the patterns names it.
std::vector<bool> images_named(const Catalog& catalog, const std::vector<std::string>& patterns) {
  std::vector<bool> named(catalog.images.size());
  for (ImageId id = 1; id < named.size(); ++id) {
    const Image& image = catalog.images[id];
    named[id] = std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
      return module_matches(pattern, image.kind, image.name);
    });
  }
  return named;
}

// Only a glob that spells out the parenthesis sees the file, or '*read*' would match threading.py.
bool matches_with_place(const std::string& glob, const Catalog& catalog, const Function& function) {
  return function.language != Language::native && glob.find(" (") != std::string::npos &&
         glob_matches(glob, name_with_place(function.name, catalog.labels[function.file],
                                            static_cast<std::uint32_t>(function.offset)));
}

bool is_listed_or_any(const std::vector<std::uint32_t>& sorted, std::uint32_t id) {
  return sorted.empty() || std::binary_search(sorted.begin(), sorted.end(), id);
}

// Tests a catalog's labels against globs, each label once.
class LabelTest {
 public:
  using Match = bool (*)(const std::string& glob, const std::string& label);

  LabelTest(const Catalog& catalog, const std::vector<std::string>& globs, Match match)
      : catalog_(catalog), globs_(globs), match_(match), verdicts_(catalog.labels.size()) {}

  bool operator()(LabelId label) {
    if (globs_.empty()) return true;
    std::optional<bool>& verdict = verdicts_[label];
    if (!verdict) {
      verdict = label != kNone && std::any_of(globs_.begin(), globs_.end(), [&](const auto& glob) {
                  return match_(glob, catalog_.labels[label]);
                });
    }
    return *verdict;
  }

 private:
  const Catalog& catalog_;
  const std::vector<std::string>& globs_;
  Match match_;
  std::vector<std::optional<bool>> verdicts_;
};

}  // namespace

bool module_matches(std::string_view pattern, ImageKind kind, const std::string& name) {
  const std::size_t colon = pattern.find(':');
  if (colon != std::string_view::npos) {
    if (const auto wanted = image_kind_named(lower_case(pattern.substr(0, colon)))) {
      if (*wanted != kind) return false;
      pattern.remove_prefix(colon + 1);
      if (pattern.empty()) return true;
    }
  }
  return glob_matches(std::string(pattern), name) ||
         ((kind == ImageKind::module || kind == ImageKind::builtin) &&
          glob_matches(as_lsmod_spells(pattern), name));
}

std::string_view option_beyond(const v1::Filter& filter, const Measure& measure) {
  if (!measure.has(kByModule) && !filter.modules().empty()) return "--module";
  if (!measure.has(kByModule) && !filter.subsystems().empty()) return "--subsystem";
  if (!measure.has(kByModule) && !filter.syscalls().empty()) return "--syscall";
  if (!has_stacks(measure) && !filter.functions().empty()) return "--function";
  if (!measure.has(kByThread) && !filter.pids().empty()) return "--pid";
  if (!measure.has(kByThread) && !filter.comms().empty()) return "--comm";
  if (!measure.has(kByThread) && !filter.cgroups().empty()) return "--cgroup";
  if (!measure.has(kByThread) && !filter.containers().empty()) return "--container";
  if (!measure.has(kByThread) && !filter.pods().empty()) return "--pod";
  if (!measure.has(kByCpu) && !filter.cpus().empty()) return "--cpu";
  if (!measure.has(kByContext) && !filter.contexts().empty()) return "--context";
  if (!measure.has(kByContext) && filter.interrupted()) return "a filter of interrupt work";
  // All that is traced happens in the kernel.
  return !measure.trace.empty() && filter.user() && !filter.kernel() ? "--user" : "";
}

void refuse_options_beyond(const v1::Filter& filter, const Measure& measure) {
  const std::string_view option = option_beyond(filter, measure);
  if (option.empty()) return;
  throw UsageError(
      fmt::format("cannot use {} here", option),
      fmt::format("{}s {}", measure.noun,
                  option == "--function" ? "have no stacks" : "are not told apart by it"),
      "leave it out");
}

void refuse_measure(const v1::Filter& filter) {
  if (filter.measure().empty() && filter.events().empty()) return;
  throw UsageError("cannot choose a measure here", "what this shows is fixed", "leave it out");
}

RowFilter::RowFilter(const v1::Filter& filter, Tests tests)
    : modules_(checked_patterns(filter.modules())),
      comms_(checked_patterns(filter.comms())),
      cgroups_(checked_patterns(filter.cgroups())),
      containers_(checked_patterns(filter.containers())),
      pods_(checked_patterns(filter.pods())),
      functions_(checked_patterns(filter.functions(), kLongestFunctionPattern)),
      function_modules_(checked_patterns(filter.function_modules())),
      syscalls_(checked_patterns(filter.syscalls())),
      pids_(filter.pids().begin(), filter.pids().end()),
      tids_(filter.tids().begin(), filter.tids().end()),
      contexts_(contexts_of(filter)),
      subsystems_(subsystems_of(filter)),
      exact_cgroups_(filter.exact_cgroups()),
      comms_of_processes_(filter.comms_of_processes()) {
  if (filter.has_interrupted()) interrupted_ = filter.interrupted();
  if (tests != Tests::rows && filter.interrupted()) {
    throw UsageError("cannot select by interrupt work here",
                     "that applies only to views of CPU samples");
  }
  if (tests != Tests::rows) refuse_measure(filter);
  if (functions_.empty() && !function_modules_.empty()) {
    throw UsageError("a filter's function_modules need its functions");
  }
  if (pids_.empty() && !tids_.empty()) throw UsageError("a filter's tids need its pids");
  std::sort(pids_.begin(), pids_.end());
  std::sort(tids_.begin(), tids_.end());
  for (const std::uint32_t cpu : filter.cpus()) {
    if (cpu >= kAnyCpu) throw UsageError(fmt::format("there is no CPU {}", cpu));
    if (cpu >= cpus_.size()) cpus_.resize(cpu + 1);
    cpus_[cpu] = true;
  }
  matches_all_ = modules_.empty() && !selects_threads() && cpus_.empty() && contexts_.all() &&
                 functions_.empty() && subsystems_.none() && syscalls_.empty() && !interrupted_;
}

bool RowFilter::selects_threads() const {
  return !pids_.empty() || !comms_.empty() || !cgroups_.empty() || !containers_.empty() ||
         !pods_.empty();
}

void RowFilter::require(const QueryInput& input, Needs& needs) const {
  if (!cpus_.empty()) {
    require_dimension(input, Dimension::cpu, "--cpu");
    needs.cpus = true;
  }
  if (!pids_.empty()) {
    require_dimension(input, Dimension::pid, "--pid");
    needs.pids = true;
  }
  if (!tids_.empty()) {
    require_dimension(input, Dimension::thread, "a thread's id");
    needs.threads = true;
  }
  if (!functions_.empty()) needs.functions = true;
  // This is not required: where history has dropped threads, --comm matches the process's name.
  if (!comms_.empty() && !comms_of_processes_) needs.threads = true;
  if (selects_threads() || interrupted_) needs.processes = true;
}

void RowFilter::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  if (!modules_.empty()) images_ = images_named(catalog, modules_);
  if (!functions_.empty()) choose_stacks(catalog);
  if (subsystems_.any() || !syscalls_.empty()) choose_works(catalog);
  if (selects_threads()) choose_threads(catalog);
}

bool RowFilter::matches_bystander(const Row& row) const {
  return is_bystander(*catalog_, row) == *interrupted_;
}

void RowFilter::choose_threads(const Catalog& catalog) {
  const LabelTest::Match is_path = [](const std::string& wanted, const std::string& path) {
    return wanted == path;
  };
  const LabelTest::Match lies_in = [](const std::string& glob, const std::string& path) {
    return cgroup_matches(glob, path);
  };
  LabelTest comm(catalog, comms_, comm_matches);
  LabelTest cgroup(catalog, cgroups_, exact_cgroups_ ? is_path : lies_in);
  const auto is_placed = [&](const Thread& thread) {
    if (containers_.empty() && pods_.empty()) return true;
    const ContainerTitles titles = container_titles(catalog, thread);
    return passes_globs(containers_, titles.container) && passes_globs(pods_, titles.pod);
  };
  // An empty path stands for the threads whose cgroup is not known.
  const bool wants_none = exact_cgroups_ && std::ranges::find(cgroups_, "") != cgroups_.end();
  threads_.assign(catalog.threads.size(), false);
  for (ThreadId id = 1; id < threads_.size(); ++id) {
    const Thread& thread = catalog.threads[id];
    threads_[id] = is_listed_or_any(pids_, thread.pid) && is_listed_or_any(tids_, thread.tid) &&
                   ((!comms_of_processes_ && comm(thread.name)) || comm(thread.process_name)) &&
                   is_placed(thread) &&
                   (cgroup(thread.cgroup) || (wants_none && thread.cgroup == kNone));
  }
}

void RowFilter::choose_works(const Catalog& catalog) {
  LabelTest syscall(catalog, syscalls_, glob_matches);
  works_.assign(catalog.works.size(), false);
  for (WorkId id = 1; id < works_.size(); ++id) {
    const Work& work = catalog.works[id];
    works_[id] = (subsystems_.none() || subsystems_[static_cast<std::size_t>(work.subsystem)]) &&
                 syscall(work.entry);
  }
}

void RowFilter::choose_stacks(const Catalog& catalog) {
  const std::vector<bool> images = images_named(catalog, function_modules_);
  std::vector<Found> chosen(catalog.functions.size());
  for (FunctionId id = 1; id < chosen.size(); ++id) {
    if (!function_modules_.empty() && !images[catalog.functions[id].image]) continue;
    const std::string name = catalog.display_name(id);
    if (name == kOtherName) chosen[id] = Found::perhaps;
    for (const std::string& glob : functions_) {
      if (glob_matches(glob, name) || matches_with_place(glob, catalog, catalog.functions[id])) {
        chosen[id] = Found::yes;
      }
    }
  }
  stacks_.assign(catalog.stacks.size(), Found::no);
  for (StackId id = 1; id < stacks_.size(); ++id) {
    stacks_[id] = std::max(stacks_[catalog.stacks[id].caller], chosen[catalog.function_of(id)]);
  }
}

}  // namespace kheat
