#include "daemon/alerts/rules/evidence.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "common/source_place.h"
#include "common/text.h"
#include "daemon/model/charging.h"
#include "daemon/model/frame_roles.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/script_lines.h"

namespace kheat {
namespace {

constexpr std::size_t kMostShares = 5;
constexpr std::size_t kMostStacks = 3;
constexpr std::size_t kMostFrames = 32;
constexpr std::size_t kMostChanges = 10;
constexpr std::size_t kLongestEvidenceName = 256;

struct ShareKey {
  std::string name;
  std::string via;
  std::uint32_t pid = 0;
  bool interrupted = false;
  Language language = Language::native;
  std::string file;
  std::uint32_t first_line = 0;

  auto operator<=>(const ShareKey&) const = default;
};

std::string short_name(const std::string& name) {
  return valid_utf8(name.substr(0, kLongestEvidenceName));
}

// A path says most at its end.
std::string short_path(const std::string& path) {
  if (path.size() <= kLongestEvidenceName) return path;
  return "..." + valid_utf8(path.substr(path.size() - kLongestEvidenceName));
}

ShareKey function_key(const Catalog& catalog, FunctionId id) {
  const Function& function = catalog.functions[id];
  ShareKey key{short_name(catalog.display_name(id))};
  if (function.language == Language::native) return key;
  key.language = function.language;
  key.file = short_path(catalog.labels[function.file]);
  key.first_line = static_cast<std::uint32_t>(function.offset);
  return key;
}

// In the unit of the rule's measure.
using Value = std::int64_t;
using Shares = std::map<ShareKey, Value>;

template <typename Key>
std::vector<std::pair<Key, Value>> heaviest(const std::map<Key, Value>& values, std::size_t limit) {
  std::vector<std::pair<Key, Value>> sorted(values.begin(), values.end());
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  sorted.resize(std::min(sorted.size(), limit));
  return sorted;
}

// A thousand short processes of one name are one cause.
Shares by_name(const Shares& processes) {
  std::map<ShareKey, std::pair<Value, std::uint32_t>> sums;
  for (const auto& [key, value] : processes) {
    const auto [sum, is_new] = sums.try_emplace({key.name, key.via, 0, key.interrupted});
    sum->second = {sum->second.first + value, is_new ? key.pid : 0};
  }
  Shares merged;
  for (const auto& [key, sum] : sums) {
    merged[{key.name, key.via, sum.second, key.interrupted}] = sum.first;
  }
  return merged;
}

class EvidenceTally {
 public:
  EvidenceTally(const AlertRule& rule, const AlertSubject& subject)
      : rule_(rule), subject_(subject), reader_(rule) {}

  void add(const WindowRows& window) {
    covered_ += window.covered;
    if (window.rows.empty()) return;
    reader_.enter(window);
    std::map<StackId, Value> by_stack;
    for (const Row& row : window.rows) {
      if (!reader_.counts_for(row, subject_)) continue;
      by_stack[row.stack] += row.weight.value;
      add_whereabouts(*window.catalog, row);
      script_lines_.add(*window.catalog, row);
    }
    script_lines_.leave(*window.catalog);
    for (const auto& [stack, value] : by_stack) add_stack(*window.catalog, stack, value);
  }

  void write(v1::Evidence& evidence) const {
    evidence.set_cores(cores(total_));
    write(entry_points_, *evidence.mutable_entry_points());
    write(core_work_, *evidence.mutable_core_work());
    write(own_code_, *evidence.mutable_own_code());
    write(cpus_, *evidence.mutable_cpus());
    write(contexts_, *evidence.mutable_contexts());
    write(is_loadable(subject_.image) ? processes_ : by_name(processes_),
          *evidence.mutable_processes());
    write(functions_, *evidence.mutable_functions());
    write(syscalls_, *evidence.mutable_syscalls());
    script_lines_.list(
        kMostShares, [this](Value value) { return cores(value); },
        *evidence.mutable_script_lines());
    for (v1::ScriptLine& line : *evidence.mutable_script_lines()) {
      line.set_name(short_name(line.name()));
      line.set_file(short_path(line.file()));
    }
    for (const auto& [frames, value] : heaviest(stacks_, kMostStacks)) {
      v1::HotStack& stack = *evidence.add_stacks();
      stack.set_cores(cores(value));
      stack.mutable_frames()->Assign(frames.rbegin(), frames.rend());
    }
  }

 private:
  double cores(Value value) const {
    return covered_ > 0ns ? rule_.measure.amount(value) / to_seconds(covered_) : 0;
  }

  void write(const Shares& shares, google::protobuf::RepeatedPtrField<v1::CostShare>& to) const {
    for (const auto& [key, value] : heaviest(shares, kMostShares)) {
      v1::CostShare& share = *to.Add();
      share.set_name(key.name);
      share.set_via(short_name(key.via));
      share.set_cores(cores(value));
      if (key.pid != 0) share.set_pid(key.pid);
      if (key.interrupted) share.set_interrupted(true);
      if (key.language == Language::native) continue;
      share.set_kind(std::string(frame_kind(key.language)));
      share.set_file(key.file);
      share.set_line(key.first_line);
    }
  }

  void add_whereabouts(const Catalog& catalog, const Row& row) {
    const Value value = row.weight.value;
    total_ += value;
    if (row.cpu != kAnyCpu) cpus_[{std::to_string(row.cpu)}] += value;
    if (rule_.measure.has(kByContext)) contexts_[{std::string(name_of(row.context))}] += value;
    if (const LabelId entry = catalog.works[row.work].entry; entry != kNone) {
      syscalls_[{catalog.labels[entry]}] += value;
    }
    if (!rule_.measure.has(kByThread)) return;
    const Thread& thread = catalog.threads[row.thread];
    processes_[{catalog.labels[thread.process_name], catalog.labels[thread.cgroup], thread.pid,
                is_bystander(catalog, row)}] += value;
  }

  void add_stack(const Catalog& catalog, StackId leaf, Value value) {
    // Leaf first.
    std::vector<ShareKey> functions;
    std::vector<std::string> names;  // with a script's line
    std::vector<std::string> frames;
    std::vector<std::size_t> own;
    const auto visit = [&](FunctionId function, std::uint32_t line) {
      const Image& image = catalog.images[catalog.functions[function].image];
      if (is_code_of(subject_, catalog, function)) own.push_back(names.size());
      const ShareKey& key = functions.emplace_back(function_key(catalog, function));
      names.push_back(name_with_place(key.name, key.file, line));
      frames.push_back(names.back() + (is_loadable(image.kind) ? " [" + image.name + "]" : ""));
    };
    const auto with_caller = [&](std::size_t at) {
      ShareKey key = functions[at];
      if (at + 1 < names.size()) key.via = names[at + 1];
      return key;
    };
    if (subject_.key != SubjectKey::function && catalog.images[catalog.image_of(leaf)].kernel) {
      walk_kernel_work(catalog, leaf, [&](FunctionId function, FrameRole /*role*/) {
        visit(function, 0);
        return true;
      });
    } else {
      for (StackId at = leaf; at != kNone; at = catalog.stacks[at].caller) {
        visit(catalog.function_of(at), catalog.frames[catalog.stacks[at].frame].line);
      }
    }
    // Every wait ends in the scheduler, so only CPU time has a running function worth naming.
    if (rule_.measure == kCpuTime && !names.empty()) functions_[functions.front()] += value;
    if (!own.empty()) {
      const std::size_t inner = own.front();
      const std::size_t outer = own.back();
      entry_points_[with_caller(outer)] += value;
      if (inner == 0) {
        own_code_[functions[inner]] += value;
      } else {
        core_work_[with_caller(inner - 1)] += value;
      }
    }
    if (frames.size() > kMostFrames) {
      frames.resize(kMostFrames);
      frames.back() = kTruncatedName;
    }
    stacks_[frames] += value;
  }

  const AlertRule& rule_;
  const AlertSubject& subject_;
  CostReader reader_;
  Nanos covered_{};
  Value total_ = 0;
  Shares entry_points_, core_work_, own_code_, cpus_, contexts_, processes_, functions_, syscalls_;
  std::map<std::vector<std::string>, Value> stacks_;
  ScriptLineTally script_lines_;
};

}  // namespace

bool is_code_of(const AlertSubject& subject, const Catalog& catalog, FunctionId function) {
  if (subject.key == SubjectKey::function) return catalog.display_name(function) == subject.name;
  const Image& image = catalog.images[catalog.functions[function].image];
  if (subject.image == ImageKind::builtin) {
    return image.kind == ImageKind::vmlinux && owner_of(catalog, function).builtin == subject.name;
  }
  return is_loadable(subject.image) && image.kind == subject.image && image.name == subject.name;
}

// A module's own changes are kept first, however many BPF programs come and go around them.
void add_code_changes(const Archive& archive, const AlertSubject& subject, TimeRange range,
                      v1::Evidence& evidence) {
  std::vector<Event> events = archive.events({range.from - 5 * kMinute, range.to});
  std::erase_if(events, [](const Event& event) {
    return event.kind != EventKind::load && event.kind != EventKind::unload;
  });
  const auto rank = [&subject](const Event& event) {
    return std::tuple(event.name == subject.name, event.image_kind == ImageKind::module,
                      event.time);
  };
  std::sort(events.begin(), events.end(),
            [&rank](const Event& a, const Event& b) { return rank(a) > rank(b); });
  events.resize(std::min(events.size(), kMostChanges));
  std::sort(events.begin(), events.end(),
            [](const Event& a, const Event& b) { return a.time < b.time; });
  for (const Event& event : events) {
    v1::CodeChange& change = *evidence.add_changes();
    change.set_time_unix_ns(ns_of(event.time));
    change.set_kind(std::string(name_of(event.kind)));
    change.set_name(event.name);
  }
}

v1::Evidence gather_evidence(const Archive& archive, const AlertRule& rule,
                             const AlertSubject& subject, TimeRange range) {
  v1::Evidence evidence;
  range.from = std::max(range.from, range.to - kMinute);
  evidence.set_from_unix_ns(ns_of(range.from));
  evidence.set_to_unix_ns(ns_of(range.to));
  EvidenceTally tally(rule, subject);
  RowSource source = row_source_for(rule);
  archive.scan(range, {.threads = true, .cpus = true, .pids = true}, [&](const WindowPtr& window) {
    if (const auto measured = source.rows_of(*window)) tally.add(*measured);
    return true;
  });
  tally.write(evidence);
  return evidence;
}

v1::Gist gist_of(const AlertSubject& subject, const v1::Evidence& evidence) {
  std::vector<std::string> parts;
  if (!evidence.processes().empty()) {
    const v1::CostShare& process = evidence.processes(0);
    parts.push_back(process.interrupted() ? "interrupts" : "process " + process.name());
  }
  // What a module was asked to do says more than the helper that happened to be running.
  const bool by_entry = subject.is_module() && !evidence.entry_points().empty();
  const auto& functions = by_entry ? evidence.entry_points() : evidence.functions();
  if (!functions.empty()) parts.push_back("function " + name_with_place(functions[0]));
  v1::Gist gist;
  gist.set_time_unix_ns(evidence.to_unix_ns());
  gist.set_cores(evidence.cores());
  gist.set_cause(fmt::format("{}", fmt::join(parts, ", ")));
  return gist;
}

}  // namespace kheat
