// The tabs for waits, interrupt handlers and virtual machines. Each keeps its trace on for as long
// as it is shown.

#include <fmt/format.h>

#include "client/output/format.h"
#include "client/output/trace_tables.h"
#include "client/tui/screens/tabs.h"
#include "common/glob.h"
#include "common/text.h"
#include "common/timing_text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kTracedLines = 200;
constexpr std::string_view kCauseSubject = "cause ";

template <typename Request, typename Answer>
class TracedScreen : public Screen {
 public:
  explicit TracedScreen(std::string trace) : trace_(std::move(trace)) {}

  std::vector<Exchange> ask(const Question& question) final {
    filter_ = question.filter;
    const auto request = request_for<Request>(question);
    request->set_limit(kTracedLines);
    // With nothing set, the daemon would trace ahead and keep the view waiting.
    if (question.range.ByteSizeLong() == 0) {
      request->mutable_range()->set_last_ns((10 * kSecond).count());
    }
    complete(*request);
    live_ = !question.range.has_until_unix_ns();
    if (!live_) return {{request, &answer_}};
    const auto keep_on = std::make_shared<v1::TraceRequest>();
    keep_on->add_traces(trace_);
    return {{keep_on, &kept_on_}, {request, &answer_}};
  }

  Page page(Room room, WallTime /*now*/) const final {
    const v1::Tracing& tracing = answer_.tracing();
    Page page;
    if (tracing.seconds() > 0) {
      page = lay_out(answer_, room);
      note_omitted(page, answer_.omitted(), "more row", "a filter narrows them down");
      page.lines.push_back({});
      const std::string cost = tracing_text(tracing.seconds(), tracing.cost_ms(), tracing.lost());
      for (Line& line : page_of(wrap(cost, room.width)).lines) {
        page.lines.push_back({std::move(line.text), Style::faint});
      }
    }
    page.coverage = &answer_.coverage();
    page.if_empty = live_ ? "Not traced so far. A running daemon starts now."
                          : "This was not traced in this range.";
    return page;
  }

 protected:
  virtual void complete(Request& /*request*/) const {}
  virtual Page lay_out(const Answer& answer, Room room) const = 0;
  const v1::Filter& filter() const { return filter_; }

 private:
  std::string trace_;
  v1::Filter filter_;
  bool live_ = true;
  v1::TraceAnswer kept_on_;
  Answer answer_;
};

// Returns the index of its first row's line.
std::size_t append_table(Page& page, const Table& table, std::size_t width) {
  Page more = page_of(table, width);
  page.lines.push_back({});
  page.lines.push_back({more.titles, Style::heading});
  const std::size_t first = page.lines.size();
  page.lines.insert(page.lines.end(), more.lines.begin(), more.lines.end());
  return first;
}

Subject process_subject(const std::string& name, std::uint32_t pid, v1::Filter filter) {
  filter.clear_pids();
  filter.add_pids(pid);
  return {Subject::Kind::task, fmt::format("{} ({})", printable(name), pid), std::move(filter)};
}

class WaitsScreen : public TracedScreen<v1::LatencyRequest, v1::LatencyAnswer> {
 public:
  explicit WaitsScreen(std::string by) : TracedScreen("latency"), by_(std::move(by)) {}

 private:
  void complete(v1::LatencyRequest& request) const override { request.set_by(by_); }

  Page lay_out(const v1::LatencyAnswer& answer, Room room) const override {
    Page page = page_of(waits_table(answer), room.width);
    std::size_t at = 0;
    for (const v1::LatencyRow& row : answer.rows()) {
      Line& line = page.lines[at++];
      line.name = fmt::format("{} {} {} {}", row.cause(), row.name(), row.pid(), row.tid());
      line.style = heat_of(row.total_ms() / (answer.blocked_ms() + answer.run_queue_ms()));
      line.opens = [this, &row] {
        Subject subject = row.has_pid() ? process_subject(row.name(), row.pid(), filter())
                                        : Subject{.filter = filter()};
        if (row.pid() != 0 && row.tid() != 0) {
          subject.filter.clear_tids();
          subject.filter.add_tids(row.tid());
        }
        if (!row.has_pid() && row.has_name()) {
          subject.filter.clear_comms();
          subject.filter.add_comms(literal_glob(row.name()));
        }
        subject.kind = Subject::Kind::other;
        subject.title = printable(row.cause() + " in " + row.name());
        subject.name = std::string(kCauseSubject) + row.cause();
        return subject;
      };
    }
    if (answer.blocked().empty()) return page;
    at = append_table(page, blocked_table(answer), room.width);
    for (const v1::BlockedThread& thread : answer.blocked()) {
      Line& line = page.lines[at++];
      line.name = fmt::format("{} {} {}", thread.name(), thread.tid(), thread.cause());
      if (thread.uninterruptible()) line.style = Style::hot;
      line.opens = [this, &thread] {
        return process_subject(thread.name(), thread.pid(), filter());
      };
    }
    return page;
  }

  std::string by_;
};

class WaitStacksScreen : public TracedScreen<v1::LatencyRequest, v1::LatencyAnswer> {
 public:
  explicit WaitStacksScreen(std::string cause)
      : TracedScreen("latency"), cause_(std::move(cause)) {}

 private:
  void complete(v1::LatencyRequest& request) const override {
    request.add_causes(cause_);
    request.set_stacks(10);
  }

  Page lay_out(const v1::LatencyAnswer& answer, Room /*room*/) const override {
    return page_of(wait_stacks_text(answer));
  }

  std::string cause_;
};

class InterruptsScreen : public TracedScreen<v1::InterruptsRequest, v1::InterruptsAnswer> {
 public:
  InterruptsScreen() : TracedScreen("irq") {}

 private:
  Page lay_out(const v1::InterruptsAnswer& answer, Room room) const override {
    Page page = page_of(interrupts_table(answer), room.width);
    std::size_t at = 0;
    for (const v1::InterruptRow& row : answer.rows()) {
      Line& line = page.lines[at++];
      line.name = fmt::format("{} {} {}", row.cause(), row.module(), row.source());
      line.style = heat_of(row.cores());
      line.opens = [this, &row] { return module_subject(row.module(), filter()); };
    }
    return page;
  }
};

class VmsScreen : public TracedScreen<v1::KvmRequest, v1::KvmAnswer> {
 public:
  VmsScreen() : TracedScreen("kvm") {}

 private:
  Page lay_out(const v1::KvmAnswer& answer, Room room) const override {
    if (answer.vms().empty()) return page_of("No virtual machine ran.");
    Page page = page_of(vms_table(answer), room.width);
    std::size_t at = 0;
    for (const v1::VmSummary& vm : answer.vms()) {
      Line& line = page.lines[at++];
      line.name = fmt::format("{} {}", vm.vm(), vm.pid());
      line.style = heat_of(vm.overhead_percent() / 100);
      line.opens = [this, &vm] {
        Subject subject = process_subject(vm.vm(), vm.pid(), filter());
        for (const std::uint32_t pid : vm.worker_pids()) subject.filter.add_pids(pid);
        return subject;
      };
    }
    at = append_table(page, exits_table(answer), room.width);
    for (const v1::ExitRow& row : answer.rows()) {
      page.lines[at++].name = fmt::format("{} {} {}", row.vm(), row.pid(), row.reason());
    }
    return page;
  }
};

}  // namespace

std::unique_ptr<Screen> make_waits(const Subject& subject, const Preferences& /*chosen*/) {
  if (subject.kind == Subject::Kind::other && subject.name.starts_with(kCauseSubject)) {
    return std::make_unique<WaitStacksScreen>(subject.name.substr(kCauseSubject.size()));
  }
  // Waits cannot be selected by context or interrupt work.
  const v1::Filter& filter = subject.filter;
  const bool of_samples = !filter.contexts().empty() || filter.interrupted();
  if (of_samples && subject.kind != Subject::Kind::machine) return nullptr;
  if (subject.kind == Subject::Kind::task) return std::make_unique<WaitsScreen>("thread");
  const bool applies =
      subject.kind == Subject::Kind::machine || subject.kind == Subject::Kind::module;
  return applies ? std::make_unique<WaitsScreen>("process") : nullptr;
}

std::unique_ptr<Screen> make_irqs(const Subject& subject, const Preferences& /*chosen*/) {
  const bool applies = subject.kind == Subject::Kind::machine || subject.kind == Subject::Kind::cpu;
  return applies ? std::make_unique<InterruptsScreen>() : nullptr;
}

std::unique_ptr<Screen> make_vms(const Subject& subject, const Preferences& /*chosen*/) {
  return subject.kind == Subject::Kind::machine ? std::make_unique<VmsScreen>() : nullptr;
}

}  // namespace kheat
