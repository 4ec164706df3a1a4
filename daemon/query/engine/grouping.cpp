#include "daemon/query/engine/grouping.h"

#include <fmt/format.h>

#include <string>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/engine/host_groupings.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/script_lines.h"
#include "daemon/query/engine/task_groupings.h"
#include "daemon/query/engine/work_groupings.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

class ByFunction : public Grouping {
 public:
  Needs needs(const QueryInput& /*input*/) override { return {.processes = false, .leaves = true}; }
  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    names_.enter(catalog);
  }
  Group group_of(const Row& row) override {
    return names_.symbol_of(catalog_->function_of(row.stack));
  }
  bool on_stacks() const override { return true; }
  void add_totals(const Catalog& catalog, StackTotals& stacks,
                  std::vector<WeightSum>& totals) override {
    std::vector<SymbolId> keys(catalog.functions.size());
    for (FunctionId id = 0; id < keys.size(); ++id) keys[id] = names_.symbol_of(id);
    totals.resize(names_.symbols().size());
    stacks.add_by_function(catalog, keys, totals);
  }
  Label label(Group group) const override {
    const Symbol& symbol = names_.symbols()[group];
    return {symbol.name, names_.module_at(group).name, names_.kind_at(group), false,
            symbol.place.at_start()};
  }
  void add_details(Group group, v1::TopRow& row) const override {
    const Symbol& symbol = names_.symbols()[group];
    if (symbol.namesakes > 1) row.set_symbols(symbol.namesakes);
    if (symbol.builtin != kNone) row.set_builtin(names_.modules()[symbol.builtin].name);
  }

 protected:
  const Catalog& catalog() const { return *catalog_; }
  NameTable& names() { return names_; }
  const NameTable& names() const { return names_; }

 private:
  const Catalog* catalog_ = nullptr;
  NameTable names_;
};

// Code whose line is not known has one group for each function, so the groups add up to all time.
class ByLine : public ByFunction {
 public:
  void enter(const Catalog& catalog) override {
    ByFunction::enter(catalog);
    scripts_.enter(catalog);
  }
  Group group_of(const Row& row) override {
    return names().line_of(catalog().stacks[row.stack].frame);
  }
  bool charges() const override { return true; }
  Group payer_of(const Row& row) override {
    const FrameId script = scripts_.behind(row);
    return script != kNone ? names().line_of(script) : group_of(row);
  }
  void add_totals(const Catalog& catalog, StackTotals& stacks,
                  std::vector<WeightSum>& totals) override {
    std::vector<SymbolId> keys(catalog.frames.size());
    for (FrameId id = 0; id < keys.size(); ++id) keys[id] = names().line_of(id);
    totals.resize(names().symbols().size());
    stacks.add_by_frame(catalog, keys, totals);
  }
  Label label(Group group) const override {
    Label label = ByFunction::label(group);
    label.place = names().symbols()[group].place;
    return label;
  }

 private:
  ScriptCallers scripts_;
};

class ByModule : public Grouping {
 public:
  Needs needs(const QueryInput& /*input*/) override {
    return {.processes = false, .functions = false, .leaves = true, .grouped_by = kByModule};
  }
  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    names_.enter(catalog);
  }
  Group group_of(const Row& row) override {
    return row.context == Context::guest ? kNone : names_.module_of(catalog_->image_of(row.stack));
  }
  bool charges() const override { return true; }
  Group payer_of(const Row& row) override { return names_.module_of(row.charged); }
  Group part_running(const Row& row) override {
    return names_.builtin_of(catalog_->function_of(row.stack));
  }
  Group part_paying(const Row& row) override {
    return names_.module_of(catalog_->works[row.work].builtin);
  }
  bool on_stacks() const override { return true; }
  void add_totals(const Catalog& catalog, StackTotals& stacks,
                  std::vector<WeightSum>& totals) override {
    std::vector<ModuleId> keys(catalog.images.size());
    for (ImageId id = 0; id < keys.size(); ++id) keys[id] = names_.module_of(id);
    const std::vector<ModuleId> builtins = names_.builtins_by_function();
    totals.resize(names_.modules().size());
    stacks.add_by_image(catalog, keys, totals);
    stacks.add_parts(catalog, builtins, totals);
  }
  // Only a guest's time has no module.
  Label label(Group group) const override {
    if (group == kNone) return {kGuestName, kGuestName, name_of(ImageKind::unknown)};
    const Module& module = names_.modules()[group];
    return {module.name, module.name, name_of(module.kind)};
  }

 private:
  const Catalog* catalog_ = nullptr;
  NameTable names_;
};

class ByCpu : public Grouping {
 public:
  Needs needs(const QueryInput& input) override {
    require_dimension(input, Dimension::cpu, "--by cpu");
    return {.cpus = true, .processes = false, .functions = false, .grouped_by = kByCpu};
  }
  bool is_of_one_host() const override { return true; }
  void enter(const Catalog& /*catalog*/) override {}
  // Rows that history folded into [other] have no CPU.
  Group group_of(const Row& row) override {
    const Group group = row.cpu == kAnyCpu ? kNone : row.cpu + 1U;
    while (names_.size() <= group) names_.push_back(std::to_string(names_.size() - 1));
    return group;
  }
  Label label(Group group) const override { return {names_[group]}; }
  void add_details(Group group, v1::TopRow& row) const override {
    if (group != kNone) row.set_cpu(group - 1);
  }

 private:
  std::vector<std::string> names_{std::string(kOtherName)};
};

class ByContext : public Grouping {
 public:
  Needs needs(const QueryInput& /*input*/) override {
    return {.processes = false, .functions = false, .grouped_by = kByContext};
  }
  void enter(const Catalog& /*catalog*/) override {}
  Group group_of(const Row& row) override { return static_cast<Group>(row.context); }
  Label label(Group group) const override { return {name_of(static_cast<Context>(group))}; }
};

}  // namespace

std::string Grouping::Label::title() const {
  return fmt::format("{}{}", name, interrupted ? " (interrupted)" : "");
}

std::unique_ptr<Grouping> make_grouping(std::string_view by) {
  if (by == "function") return std::make_unique<ByFunction>();
  if (by == "line") return std::make_unique<ByLine>();
  if (by == "module") return std::make_unique<ByModule>();
  if (auto tasks = make_task_grouping(by)) return tasks;
  if (auto work = make_work_grouping(by)) return work;
  if (by == "cpu") return std::make_unique<ByCpu>();
  if (by == "context") return std::make_unique<ByContext>();
  if (by == "host") return make_host_grouping();
  throw UsageError(fmt::format("cannot group by {}", in_quotes(by)), "",
                   "use function, line, module, subsystem, syscall, process, thread, comm, cgroup, "
                   "container, pod, cpu, context or host");
}

}  // namespace kheat
