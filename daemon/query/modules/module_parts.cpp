#include "daemon/query/modules/module_parts.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "daemon/model/charging.h"
#include "daemon/model/frame_roles.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/script_lines.h"

namespace kheat {
namespace {

using PartList = google::protobuf::RepeatedPtrField<v1::ModulePart>;
using SecondField = std::string* (v1::ModulePart::*)();

// Weights by function, each split further by a second function.
using FunctionPairs = std::map<SymbolId, std::map<SymbolId, Weight>>;

struct ProcessKey {
  std::string name;
  std::uint32_t pid = 0;
  bool interrupted = false;

  auto operator<=>(const ProcessKey&) const = default;
};

// An entry of a list, before the limit says whether it is shown. It points into the tally.
struct RankedPart {
  std::string_view name;
  Weight weight;
  SymbolId second = kNone;
  const ProcessKey* process = nullptr;
};

// How a stack that a module is charged for passes through it.
struct Passage {
  FunctionId entry = kNone;   // the outermost of its functions
  FunctionId caller = kNone;  // of that one
  FunctionId asked = kNone;   // what the innermost of its functions called
  FunctionId work = kNone;    // what a work queue called
};

// `is_own` has an entry for each function.
Passage passage_of(const Catalog& catalog, StackId stack, const std::vector<bool>& is_own) {
  Passage passage;
  FunctionId callee = kNone;
  walk_kernel_work(catalog, stack, [&](FunctionId id, FrameRole role) {
    if (role == FrameRole::cut) return false;
    if (is_own[id]) {
      if (passage.entry == kNone) passage.asked = callee;
      passage.entry = id;
      passage.caller = kNone;
    } else if (callee == passage.entry && callee != kNone) {
      passage.caller = id;
    }
    if (role == FrameRole::work_queue) passage.work = callee;
    callee = id;
    return true;
  });
  return passage;
}

class PartTally : public RowSink {
 public:
  PartTally(ImageKind kind, const std::string& name) : kind_(kind), name_(name) {}

  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    names_.enter(catalog);
    is_module_.clear();
    for (const Image& image : catalog.images) {
      is_module_.push_back(image.kernel && image.kind == kind_ && image.name == name_);
    }
    is_own_.assign(catalog.functions.size(), false);
    for (FunctionId id = 1; id < is_own_.size(); ++id) {
      const ModuleId builtin = kind_ == ImageKind::builtin ? names_.builtin_of(id) : kNone;
      is_own_[id] = builtin != kNone ? names_.modules()[builtin].name == name_
                                     : is_module_[catalog.functions[id].image];
    }
  }

  void add(const WindowRows& /*window*/, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      if (!in_kernel(row.context)) continue;
      if (is_own_[catalog_->function_of(row.stack)]) {
        own_[names_.symbol_of(catalog_->function_of(row.stack))][kNone] += row.weight;
      }
      if (!is_module_[row.charged] && !is_module_[catalog_->works[row.work].builtin]) continue;
      contexts_[row.context] += row.weight;
      if (row.cpu != kAnyCpu) cpus_[row.cpu] += row.weight;
      threads_[{row.thread, is_bystander(*catalog_, row)}] += row.weight;
      stacks_[row.stack] += row.weight;
      script_lines_.add(*catalog_, row);
    }
  }

  void leave(const Catalog& catalog) override {
    script_lines_.leave(catalog);
    for (const auto& [key, weight] : std::exchange(threads_, {})) {
      const Thread& thread = catalog.threads[key.first];
      const std::string name(thread.process_name != kNone ? catalog.labels[thread.process_name]
                                                          : kUnknownName);
      processes_[{name, thread.pid, key.second}] += weight;
    }
    for (const auto& [stack, weight] : std::exchange(stacks_, {})) {
      add_stack(stack, passage_of(catalog, stack, is_own_), weight);
    }
  }

  void fill(std::uint32_t limit, v1::ModuleAnswer& answer) const {
    const auto add_list = [&](const std::string& list, std::vector<RankedPart> ranked,
                              PartList& parts, SecondField second = nullptr) {
      std::sort(ranked.begin(), ranked.end(), [](const RankedPart& a, const RankedPart& b) {
        return std::tie(b.weight.value, a.name) < std::tie(a.weight.value, b.name);
      });
      if (const auto cut = keep_first(ranked, limit)) (*answer.mutable_omitted())[list] = cut;
      for (const RankedPart& part : ranked) describe(part, second, answer.coverage(), *parts.Add());
    };

    std::vector<RankedPart> contexts, cpus, processes;
    for (const auto& [context, weight] : contexts_) contexts.push_back({name_of(context), weight});
    std::deque<std::string> numbers;
    for (const auto& [cpu, weight] : cpus_) {
      cpus.push_back({numbers.emplace_back(std::to_string(cpu)), weight});
    }
    for (const auto& [process, weight] : processes_) {
      processes.push_back({process.name, weight, kNone, &process});
    }
    add_list("contexts", std::move(contexts), *answer.mutable_contexts());
    add_list("cpus", std::move(cpus), *answer.mutable_cpus());
    add_list("processes", std::move(processes), *answer.mutable_processes());
    add_list("functions", parts_of(own_), *answer.mutable_functions());
    add_list("work_functions", parts_of(work_), *answer.mutable_work_functions());
    add_list("entry_points", parts_of(entries_), *answer.mutable_entry_points(),
             &v1::ModulePart::mutable_caller);
    add_list("core_work", parts_of(asked_), *answer.mutable_core_work(),
             &v1::ModulePart::mutable_hottest_function);
    const auto cores = [&](std::int64_t value) { return cores_of(value, answer.coverage()); };
    if (const auto cut = script_lines_.list(limit, cores, *answer.mutable_script_lines())) {
      (*answer.mutable_omitted())["script_lines"] = cut;
    }
  }

 private:
  void add_stack(StackId stack, const Passage& passage, const Weight& weight) {
    const SymbolId running = names_.symbol_of(catalog_->function_of(stack));
    // Where history has folded a stack away, its leaf is all that is left of it.
    const SymbolId entry = passage.entry != kNone ? names_.symbol_of(passage.entry) : running;
    entries_[entry][names_.symbol_of(passage.caller)] += weight;
    if (!is_own_[catalog_->function_of(stack)]) {
      asked_[passage.asked != kNone ? names_.symbol_of(passage.asked) : running][running] += weight;
    }
    if (passage.work != kNone) work_[names_.symbol_of(passage.work)][kNone] += weight;
  }

  void describe(const RankedPart& ranked, SecondField second, const v1::Coverage& coverage,
                v1::ModulePart& part) const {
    part.set_name(std::string(ranked.name));
    part.set_samples(ranked.weight.samples);
    part.set_cores(cores_of(ranked.weight.value, coverage));
    if (ranked.second != kNone) *(part.*second)() = names_.symbols()[ranked.second].name;
    if (ranked.process == nullptr) return;
    if (ranked.process->pid != 0) part.set_pid(ranked.process->pid);
    part.set_interrupted(ranked.process->interrupted);
  }

  // Each with the heaviest of its second functions.
  std::vector<RankedPart> parts_of(const FunctionPairs& functions) const {
    std::vector<RankedPart> parts;
    for (const auto& [function, seconds] : functions) {
      Weight all;
      std::pair<std::int64_t, SymbolId> heaviest{-1, kNone};
      for (const auto& [second, weight] : seconds) {
        all += weight;
        heaviest = std::max(heaviest, {weight.value, second});
      }
      parts.push_back({names_.symbols()[function].name, all, heaviest.second});
    }
    return parts;
  }

  ImageKind kind_;
  const std::string& name_;
  NameTable names_;
  const Catalog* catalog_ = nullptr;
  std::vector<bool> is_module_;  // by image
  std::vector<bool> is_own_;     // by function
  std::map<std::pair<ThreadId, bool>, Weight> threads_;
  std::map<StackId, Weight> stacks_;

  std::map<Context, Weight> contexts_;
  std::map<std::uint16_t, Weight> cpus_;
  std::map<ProcessKey, Weight> processes_;
  FunctionPairs own_, entries_, asked_, work_;
  ScriptLineTally script_lines_;
};

}  // namespace

void add_module_parts(ImageKind kind, const std::string& name, const v1::ModuleRequest& request,
                      const QueryInput& input, v1::ModuleAnswer& answer) {
  const Resolution kept = input.archive.resolution(input.range);
  PartTally tally(kind, name);
  scan_rows(input, request.filter(), {.cpus = kept.cpus, .pids = kept.pids, .leaves = true}, tally);
  tally.fill(request.limit(), answer);
  const Measure measure = measure_of(input, request.filter());
  if (!measure.has(kByContext)) answer.clear_contexts();
  if (!measure.has(kByThread)) answer.clear_processes();
}

}  // namespace kheat
