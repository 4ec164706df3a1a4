#include "daemon/alerts/rules/evidence.h"

#include <algorithm>
#include <tuple>

#include "common/text.h"
#include "daemon/model/charging.h"
#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr std::size_t kMostShares = 5;
constexpr std::size_t kMostStacks = 3;
constexpr std::size_t kMostFrames = 32;
constexpr std::size_t kMostChanges = 10;

struct ShareKey {
  std::string name;
  std::string via;
  std::uint32_t pid = 0;
  bool interrupted = false;

  bool operator<(const ShareKey& other) const {
    return std::tie(name, via, pid, interrupted) <
           std::tie(other.name, other.via, other.pid, other.interrupted);
  }
};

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

class EvidenceTally {
 public:
  EvidenceTally(const AlertRule& rule, const ModuleName& module) : rule_(rule), module_(module) {}

  void add(const WindowRows& window) {
    covered_ += window.covered;
    std::map<StackId, Value> by_stack;
    for (const Row& row : window.rows) {
      if (!is_module(*window.catalog, row.charged) || !rule_.watches(row)) continue;
      by_stack[row.stack] += row.weight.value;
      add_whereabouts(*window.catalog, row);
    }
    for (const auto& [stack, value] : by_stack) add_stack(*window.catalog, stack, value);
  }

  void write(v1::Evidence& evidence) const {
    evidence.set_cores(cores(total_));
    write(entry_points_, *evidence.mutable_entry_points());
    write(core_work_, *evidence.mutable_core_work());
    write(own_code_, *evidence.mutable_own_code());
    write(cpus_, *evidence.mutable_cpus());
    write(contexts_, *evidence.mutable_contexts());
    write(processes_, *evidence.mutable_processes());
    for (const auto& [frames, value] : heaviest(stacks_, kMostStacks)) {
      v1::HotStack& stack = *evidence.add_stacks();
      stack.set_cores(cores(value));
      stack.mutable_frames()->Assign(frames.rbegin(), frames.rend());
    }
  }

 private:
  bool is_module(const Catalog& catalog, ImageId id) const {
    const Image& image = catalog.images[id];
    return image.kind == module_.kind && image.name == module_.name;
  }

  double cores(Value value) const {
    return covered_ > 0ns ? rule_.measure.amount(value) / to_seconds(covered_) : 0;
  }

  void write(const Shares& shares, google::protobuf::RepeatedPtrField<v1::CostShare>& to) const {
    for (const auto& [key, value] : heaviest(shares, kMostShares)) {
      v1::CostShare& share = *to.Add();
      share.set_name(key.name);
      share.set_via(valid_utf8(key.via.substr(0, 256)));
      share.set_cores(cores(value));
      if (key.pid != 0) share.set_pid(key.pid);
      if (key.interrupted) share.set_interrupted(true);
    }
  }

  void add_whereabouts(const Catalog& catalog, const Row& row) {
    const Value value = row.weight.value;
    total_ += value;
    if (row.cpu != kAnyCpu) cpus_[{std::to_string(row.cpu)}] += value;
    if (rule_.measure.has(kByContext)) contexts_[{std::string(name_of(row.context))}] += value;
    if (!rule_.measure.has(kByThread)) return;
    const Thread& thread = catalog.threads[row.thread];
    processes_[{catalog.labels[thread.process_name], catalog.labels[thread.cgroup], thread.pid,
                is_bystander(catalog, row)}] += value;
  }

  void add_stack(const Catalog& catalog, StackId leaf, Value value) {
    // Leaf first.
    std::vector<std::string> names;
    std::vector<std::string> frames;
    std::vector<std::size_t> own;
    walk_kernel_work(catalog, leaf, [&](FunctionId function, FrameRole /*role*/) {
      const ImageId id = catalog.functions[function].image;
      const Image& image = catalog.images[id];
      if (is_module(catalog, id)) own.push_back(names.size());
      names.push_back(catalog.display_name(function));
      frames.push_back(names.back() + (is_loadable(image.kind) ? " [" + image.name + "]" : ""));
      return true;
    });
    if (!own.empty()) {
      const std::size_t inner = own.front();
      const std::size_t outer = own.back();
      entry_points_[{names[outer], outer + 1 < names.size() ? names[outer + 1] : ""}] += value;
      if (inner == 0) {
        own_code_[{names[inner]}] += value;
      } else {
        core_work_[{names[inner - 1], names[inner]}] += value;
      }
    }
    if (frames.size() > kMostFrames) {
      frames.resize(kMostFrames);
      frames.back() = kTruncatedName;
    }
    stacks_[frames] += value;
  }

  const AlertRule& rule_;
  const ModuleName& module_;
  Nanos covered_{};
  Value total_ = 0;
  Shares entry_points_, core_work_, own_code_, cpus_, contexts_, processes_;
  std::map<std::vector<std::string>, Value> stacks_;
};

// The module's own changes are kept first, however many BPF programs come and go around them.
void add_code_changes(std::vector<Event> events, const ModuleName& module, v1::Evidence& evidence) {
  std::erase_if(events, [](const Event& event) {
    return event.kind != EventKind::load && event.kind != EventKind::unload;
  });
  const auto rank = [&module](const Event& event) {
    return std::tuple(event.name == module.name, event.image_kind == ImageKind::module, event.time);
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

}  // namespace

v1::Evidence gather_evidence(const Archive& archive, const AlertRule& rule,
                             const ModuleName& module, TimeRange range) {
  v1::Evidence evidence;
  add_code_changes(archive.events({range.from - 5 * kMinute, range.to}), module, evidence);
  range.from = std::max(range.from, range.to - kMinute);
  evidence.set_from_unix_ns(ns_of(range.from));
  evidence.set_to_unix_ns(ns_of(range.to));
  EvidenceTally tally(rule, module);
  RowSource source = row_source_for(rule);
  archive.scan(range, {.threads = true, .cpus = true, .pids = true}, [&](const WindowPtr& window) {
    if (const auto measured = source.rows_of(*window)) tally.add(*measured);
    return true;
  });
  tally.write(evidence);
  return evidence;
}

}  // namespace kheat
