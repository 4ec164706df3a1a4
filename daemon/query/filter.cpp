#include "daemon/query/filter.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/names.h"
#include "daemon/query/scan.h"

namespace kheat {
namespace {

constexpr std::size_t kMostPatterns = 1000;
constexpr std::size_t kLongestPattern = 4096;
// The kernel cuts a task's name to this many bytes.
constexpr std::size_t kLongestComm = 15;

// A name such as "[unknown]" matches itself, though it reads as a glob.
bool glob_matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

std::string as_lsmod_spells(std::string_view name) {
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  for (const std::string_view suffix : {".xz", ".zst", ".gz", ".ko"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  std::string spelt(name);
  std::replace(spelt.begin(), spelt.end(), '-', '_');
  return spelt;
}

bool comm_matches(const std::string& glob, const std::string& comm) {
  return glob_matches(glob, comm) || (comm.size() == kLongestComm && glob.starts_with(comm));
}

// Whether the glob names the cgroup or one above it: by path, by its last part, or by its title.
bool cgroup_matches(std::string_view pattern, const std::string& path) {
  if (path.empty()) return false;
  constexpr std::string_view kMount = "/sys/fs/cgroup";
  if (pattern.starts_with(kMount)) pattern.remove_prefix(kMount.size());
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  if (pattern.empty()) return true;

  const std::string glob(pattern);
  std::string above;
  for (const std::string_view piece : split(path, '/')) {
    if (piece.empty()) continue;
    const std::string part(piece);
    above += '/' + part;
    if (glob_matches(glob, above) || glob_matches(glob, above.substr(1)) ||
        glob_matches(glob, part) || glob_matches(glob + ".service", part)) {
      return true;
    }
    const std::string title = cgroup_title(above);
    if (glob_matches(glob, title)) return true;
    // A container's id, as short as its runtime prints it or longer.
    if (title != part && glob.size() >= 12 && part.find(glob) != std::string::npos) return true;
  }
  return false;
}

std::bitset<kContextCount> contexts_of(const v1::Filter& filter) {
  std::bitset<kContextCount> contexts;
  if (filter.contexts().empty()) contexts.set();
  for (const std::string& name : filter.contexts()) {
    const std::optional<Context> context = context_named(lower_case(name));
    if (!context) {
      throw UsageError(fmt::format("\"{}\" is not a context", name.substr(0, 80)), "",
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

template <typename Patterns>
std::vector<std::string> checked_patterns(const Patterns& patterns) {
  const auto too_long = [](const std::string& glob) { return glob.size() > kLongestPattern; };
  if (static_cast<std::size_t>(patterns.size()) > kMostPatterns ||
      std::any_of(patterns.begin(), patterns.end(), too_long)) {
    throw UsageError("the filter is too large",
                     fmt::format("an option takes at most {} patterns of {} bytes", kMostPatterns,
                                 kLongestPattern),
                     "use a glob, such as 'nf_*'");
  }
  return {patterns.begin(), patterns.end()};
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
         (kind == ImageKind::module && glob_matches(as_lsmod_spells(pattern), name));
}

RowFilter::RowFilter(const v1::Filter& filter)
    : modules_(checked_patterns(filter.modules())),
      comms_(checked_patterns(filter.comms())),
      cgroups_(checked_patterns(filter.cgroups())),
      pids_(filter.pids().begin(), filter.pids().end()),
      contexts_(contexts_of(filter)) {
  std::sort(pids_.begin(), pids_.end());
  for (const std::uint32_t cpu : filter.cpus()) {
    if (cpu >= kAnyCpu) throw UsageError(fmt::format("there is no CPU {}", cpu));
    if (cpu >= cpus_.size()) cpus_.resize(cpu + 1);
    cpus_[cpu] = true;
  }
  matches_all_ = modules_.empty() && comms_.empty() && cgroups_.empty() && pids_.empty() &&
                 cpus_.empty() && contexts_.all();
}

void RowFilter::require(const Source& source, Needs& needs) const {
  if (!cpus_.empty()) {
    require_dimension(source, Dimension::cpu, "--cpu");
    needs.cpus = true;
  }
  if (!pids_.empty()) {
    require_dimension(source, Dimension::pid, "--pid");
    needs.pids = true;
  }
  // Where threads are gone, their process's name still answers.
  if (!comms_.empty()) needs.threads = true;
  if (!comms_.empty() || !cgroups_.empty()) needs.processes = true;
}

void RowFilter::enter(const Catalog& catalog) {
  images_.assign(modules_.empty() ? 0 : catalog.images.size(), false);
  for (ImageId id = 1; id < images_.size(); ++id) {
    const Image& image = catalog.images[id];
    images_[id] = std::any_of(modules_.begin(), modules_.end(), [&](const std::string& pattern) {
      return module_matches(pattern, image.kind, image.name);
    });
  }

  if (pids_.empty() && comms_.empty() && cgroups_.empty()) return;
  LabelTest comm(catalog, comms_, comm_matches);
  LabelTest cgroup(catalog, cgroups_, [](const std::string& glob, const std::string& path) {
    return cgroup_matches(glob, path);
  });
  threads_.assign(catalog.threads.size(), false);
  for (ThreadId id = 1; id < threads_.size(); ++id) {
    const Thread& thread = catalog.threads[id];
    threads_[id] = (pids_.empty() || std::binary_search(pids_.begin(), pids_.end(), thread.pid)) &&
                   (comm(thread.name) || comm(thread.process_name)) && cgroup(thread.cgroup);
  }
}

}  // namespace kheat
