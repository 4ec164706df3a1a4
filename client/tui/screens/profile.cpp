// The tabs that list modules, subsystems, functions, processes and CPUs.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <span>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "client/output/topics.h"
#include "client/tui/screens/tabs.h"
#include "client/tui/screens/why.h"
#include "common/glob.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kScreenRows = 300;
constexpr std::uint32_t kScreenTrendSteps = 10;
constexpr std::array<std::string_view, 8> kTaskGroupings{
    "process", "thread", "cgroup", "context", "comm", "container", "pod", "host"};

// Without the remarks that end it, such as "(for shop-db)" and "(interrupted)".
std::string bare_name(const v1::TopRow& row) {
  std::string name = row.name();
  for (const bool has_remark : {row.interrupted(), row.has_on_behalf_of()}) {
    if (has_remark) name = name.substr(0, name.rfind(" ("));
  }
  return name;
}

// Narrows the filter to the row's own samples, so that what opens adds up to the row.
Subject task_subject(const std::string& by, const v1::TopRow& row, v1::Filter filter) {
  filter.set_interrupted(row.interrupted());
  const std::string name = bare_name(row);
  if (row.has_on_behalf_of() && !row.interrupted()) {
    filter.clear_contexts();
    filter.add_contexts("kthread");
  }
  if (by == "container" || by == "pod") {
    auto& names = by == "pod" ? *filter.mutable_pods() : *filter.mutable_containers();
    names.Clear();
    names.Add(literal_glob(name));
    if (row.has_pod()) {
      filter.clear_pods();
      filter.add_pods(literal_glob(row.pod()));
    }
    return {Subject::Kind::task, row.name(), std::move(filter)};
  }
  if (row.has_cgroup() || row.has_on_behalf_of()) {
    filter.clear_cgroups();
    filter.add_cgroups(row.has_cgroup() ? row.cgroup() : row.on_behalf_of());
    filter.set_exact_cgroups(true);
  }
  if (row.has_cgroup()) return {Subject::Kind::task, row.name(), std::move(filter)};
  if (row.has_pid()) {
    filter.clear_pids();
    filter.add_pids(row.pid());
  }
  if (row.has_pid() && row.has_tid()) {
    filter.clear_tids();
    filter.add_tids(row.tid());
  }
  // A pid has a row for each program that it has run. A filter on its threads' names is narrower.
  const bool narrows = row.has_tid() || filter.comms().empty();
  if (!row.has_pid() || (narrows && name != "[unknown]")) {
    filter.clear_comms();
    filter.add_comms(literal_glob(name));
  }
  return {Subject::Kind::task, row.name(), std::move(filter)};
}

void narrow_to_host(const std::string& host, v1::Filter& filter) {
  filter.clear_hosts();
  filter.add_hosts(literal_glob(host));
}

Subject host_subject(const std::string& host, v1::Filter filter) {
  narrow_to_host(host, filter);
  return {.title = host, .filter = std::move(filter), .tab = "Overview"};
}

Subject row_subject(const std::string& by, const v1::TopRow& row, v1::Filter filter) {
  if (by == "host") return host_subject(row.host(), std::move(filter));
  if (row.has_host()) narrow_to_host(row.host(), filter);
  if (by == "function") return function_subject(row, std::move(filter));
  if (by == "cpu") {
    filter.clear_cpus();
    filter.add_cpus(row.cpu());
    return {Subject::Kind::cpu, "CPU " + row.name(), std::move(filter)};
  }
  if (by == "subsystem") {
    filter.clear_subsystems();
    filter.add_subsystems(row.name());
  } else if (by == "syscall") {
    filter.clear_syscalls();
    filter.add_syscalls(literal_glob(row.name()));
  } else if (by == "context") {
    filter.clear_contexts();
    filter.add_contexts(row.name());
  } else {
    return task_subject(by, row, std::move(filter));
  }
  return {Subject::Kind::task, row.name(), std::move(filter)};
}

class TopScreen : public Screen {
 public:
  TopScreen(std::string by, std::string sort) : by_(std::move(by)), sort_(std::move(sort)) {}

  std::vector<Exchange> ask(const Question& question) override {
    filter_ = question.filter;
    const auto request = request_for<v1::TopRequest>(question);
    request->set_by(by_);
    request->set_sort(sort_);
    request->set_search(question.search);
    request->set_limit(by_ == "cpu" ? 0 : kScreenRows);
    request->set_trend_steps(kScreenTrendSteps);
    return {{request, &answer_}};
  }

  Page page(Room room, WallTime now) const override {
    Page page = page_of(top_table(answer_, now), room.width);
    page.coverage = &answer_.coverage();
    page.topics = topics_of(answer_, filter_);
    page.if_empty = nothing_matched(answer_.coverage());
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const v1::TopRow& row = answer_.rows(static_cast<int>(i));
      Line& line = page.lines[i];
      line.name = row.has_pid() ? fmt::format("{} {} {}", row.name(), row.pid(), row.tid())
                                : fmt::format("{} {}{}", row.name(), row.module(), row.cgroup());
      if (row.has_host()) line.name += ' ' + row.host();
      if (row.has_pod()) line.name += row.pod();
      if (row.has_file()) line.name += fmt::format(" {}:{}", row.file(), row.line());
      if (row.has_builtin()) line.name += ' ' + row.builtin();
      line.style = heat_of(row.self_cores() / answer_.matched_cores());
      // No filter selects the samples for which history does not know the CPU or the subsystem.
      if (answer_.by() == "cpu" && !row.has_cpu()) continue;
      if (answer_.by() == "subsystem" && row.name() == "[unknown]") continue;
      line.opens = [this, &row] { return row_subject(answer_.by(), row, filter_); };
    }
    note_omitted(page, answer_.omitted(), "more row", "/ searches those too");
    return page;
  }

  bool press(int key) override {
    const auto* at = std::ranges::find(kTaskGroupings, by_);
    if (key == 'b' && at != kTaskGroupings.end()) {
      by_ = ++at != kTaskGroupings.end() ? *at : kTaskGroupings.front();
      if (by_ == "host" && answer_.coverage().hosts_size() < 2) by_ = kTaskGroupings.front();
    }
    if (key == 's') sort_ = sort_ == "total" ? "self" : "total";
    return key == 'b' || key == 's';
  }

 private:
  std::string by_;
  std::string sort_;
  v1::Filter filter_;
  v1::TopAnswer answer_;
};

// The processes that have one function on their stacks.
class FunctionProcessesScreen : public TopScreen {
 public:
  explicit FunctionProcessesScreen(const Subject& function)
      : TopScreen(function.filter.pids().empty() ? "process" : "thread", ""),
        function_(literal_glob(function.title)),
        module_(literal_glob(function.module)) {}

  std::vector<Exchange> ask(const Question& question) override {
    Question narrowed = question;
    narrowed.filter.clear_functions();
    narrowed.filter.add_functions(function_);
    narrowed.filter.clear_function_modules();
    if (!module_.empty()) narrowed.filter.add_function_modules(module_);
    return TopScreen::ask(narrowed);
  }

 private:
  std::string function_;
  std::string module_;
};

class ModulesScreen : public Screen {
 public:
  std::vector<Exchange> ask(const Question& question) override {
    filter_ = question.filter;
    const auto request = request_for<v1::ModulesRequest>(question);
    request->set_limit(question.search.empty() ? kScreenRows : 0);
    request->set_trend_steps(kScreenTrendSteps);
    return {{request, &answer_}};
  }

  Page page(Room room, WallTime now) const override {
    Page page = page_of(modules_table(answer_, now), room.width);
    page.coverage = &answer_.coverage();
    page.topics = topics_of(answer_, filter_);
    page.if_empty = "No sample was taken in the kernel.";
    const std::vector<const v1::ModuleRow*> rows = modules_and_parts(answer_);
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const v1::ModuleRow& row = *rows[i];
      Line& line = page.lines[i];
      line.name = fmt::format("{}:{}", row.kind(), row.name());
      line.style = heat_of(row.charged_cores() / answer_.coverage().busy_cores());
      line.opens = [this, &row, name = line.name] {
        Subject subject = module_subject(name, filter_);
        // User code has an [unknown] too.
        if (row.kind() == "unknown") {
          subject.filter.set_kernel(true);
          subject.filter.set_user(false);
        }
        return subject;
      };
    }
    note_omitted(page, answer_.omitted(), "more row", "/ searches those too");
    return page;
  }

 private:
  v1::Filter filter_;
  v1::ModulesAnswer answer_;
};

// Kernel time by module, subsystem or system call.
class KernelScreen : public Screen {
 public:
  explicit KernelScreen(const std::string& by)
      : shown_(by == "subsystem" ? 1 : (by == "syscall" ? 2 : 0)) {}

  std::vector<Exchange> ask(const Question& question) override {
    return screens_.at(shown_)->ask(question);
  }

  Page page(Room room, WallTime now) const override {
    constexpr std::array kNext{"subsystem", "system call", "module"};
    Page page = screens_.at(shown_)->page(room, now);
    if (!page.lines.empty()) {
      page.lines.push_back({fmt::format("b shows this by {}.", kNext.at(shown_)), Style::faint});
    }
    return page;
  }

  bool press(int key) override {
    if (key == 'b') shown_ = (shown_ + 1) % screens_.size();
    return key == 'b';
  }

 private:
  std::array<std::unique_ptr<Screen>, 3> screens_{std::make_unique<ModulesScreen>(),
                                                  std::make_unique<TopScreen>("subsystem", ""),
                                                  std::make_unique<TopScreen>("syscall", "")};
  std::size_t shown_;
};

// The busiest hosts, which stand in place of a verdict: that is about one.
Page hosts_page(const v1::Coverage& coverage, const v1::Filter& filter, Room room) {
  std::vector<const v1::Coverage*> hosts;
  for (const v1::Coverage& host : coverage.hosts()) {
    if (host.covered_seconds() > 0) hosts.push_back(&host);
  }
  std::ranges::stable_sort(hosts, std::greater(), &v1::Coverage::busy_cores);
  Page page;
  page.titles = fmt::format("{}, added up. Enter on one shows it alone, with its verdict.",
                            count_of(hosts.size(), "host"));
  const std::size_t shown = std::min(hosts.size(), std::max<std::size_t>(room.height / 4, 2));
  for (const v1::Coverage* host : std::span(hosts).first(shown)) {
    const std::string name = printable(host->host());
    page.lines.push_back({fmt::format("{:>7}  {}", percent(host->busy_cores()), name), Style::plain,
                          "host " + name,
                          [host, &filter] { return host_subject(host->host(), filter); }});
  }
  note_omitted(page, hosts.size() - shown, "more host", "b on Processes comes to a list of all");
  return page;
}

// What is wrong, and below that the costliest modules and the hottest functions.
class OverviewScreen : public Screen {
 public:
  std::vector<Exchange> ask(const Question& question) override {
    filter_ = question.filter;
    return {modules_.ask(question).front(), functions_.ask(question).front(),
            verdict_.ask(question).front()};
  }

  Page page(Room room, WallTime now) const override {
    Page modules = modules_.page(room, now);
    Page page = modules.coverage->hosts_size() > 1 ? hosts_page(*modules.coverage, filter_, room)
                                                   : verdict_.page(room, now);
    // Light built-ins must not push out the modules below vmlinux.
    std::erase_if(modules.lines, [](const Line& line) {
      return line.name.starts_with("builtin:") && line.style == Style::plain;
    });
    const Page functions = functions_.page(room, now);
    const Page& first = modules.lines.empty() ? functions : modules;
    page.coverage = first.coverage;
    page.topics = first.topics;
    page.if_empty = first.if_empty;
    // Findings come and go, so the cursor starts below them.
    page.start_at = static_cast<int>(page.lines.size()) + 2;
    append(page, modules, std::max<std::size_t>(room.height / 3, 1));
    append(page, functions, room.height);
    // Nothing scrolls here, since the verdict on top is no table's titles.
    page.lines.resize(std::min(page.lines.size(), std::max<std::size_t>(room.height, 1)));
    return page;
  }

  bool press(int key) override { return functions_.press(key); }

 private:
  static void append(Page& page, const Page& part, std::size_t most) {
    if (part.lines.empty()) return;
    page.lines.insert(page.lines.end(), {Line{}, {part.titles, Style::heading}});
    std::copy_n(part.lines.begin(), std::min(most, part.lines.size()),
                std::back_inserter(page.lines));
  }

  v1::Filter filter_;
  VerdictScreen verdict_;
  ModulesScreen modules_;
  TopScreen functions_{"function", ""};
};

bool selects_samples(const Subject& subject) {
  return subject.kind != Subject::Kind::function && subject.kind != Subject::Kind::other;
}

}  // namespace

std::unique_ptr<Screen> make_overview(const Subject& subject, const Preferences& /*chosen*/) {
  return subject.kind == Subject::Kind::machine ? std::make_unique<OverviewScreen>() : nullptr;
}

std::unique_ptr<Screen> make_modules(const Subject& subject, const Preferences& chosen) {
  const bool fits = selects_samples(subject) && subject.kind != Subject::Kind::module;
  return fits ? std::make_unique<KernelScreen>(chosen.by) : nullptr;
}

std::unique_ptr<Screen> make_functions(const Subject& subject, const Preferences& chosen) {
  return selects_samples(subject) ? std::make_unique<TopScreen>("function", chosen.sort) : nullptr;
}

std::unique_ptr<Screen> make_processes(const Subject& subject, const Preferences& chosen) {
  if (!selects_samples(subject)) return nullptr;
  if (chosen.by != "process" && std::ranges::count(kTaskGroupings, chosen.by) != 0) {
    return std::make_unique<TopScreen>(chosen.by, "");
  }
  return std::make_unique<TopScreen>(subject.filter.pids().empty() ? "process" : "thread", "");
}

std::unique_ptr<Screen> make_function_processes(const Subject& subject,
                                                const Preferences& /*chosen*/) {
  if (subject.kind != Subject::Kind::function) return nullptr;
  return std::make_unique<FunctionProcessesScreen>(subject);
}

std::unique_ptr<Screen> make_cpus(const Subject& subject, const Preferences& /*chosen*/) {
  const bool fits = selects_samples(subject) && subject.kind != Subject::Kind::cpu;
  return fits ? std::make_unique<TopScreen>("cpu", "") : nullptr;
}

}  // namespace kheat
