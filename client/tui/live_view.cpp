#include "client/tui/live_view.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "client/cli/invocation.h"
#include "client/connection/signals.h"
#include "client/output/alert_text.h"
#include "client/output/format.h"
#include "client/tui/frame.h"
#include "client/tui/screens/tabs.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"
#include "kheat/v1/status.pb.h"

namespace kheat {
namespace {

// A window ends on the second, and needs a moment to be named.
constexpr Nanos kAfterTheSecond = 80 * kMillisecond;
// The view waits this many times as long as its answers took, so it never keeps the daemon busy.
constexpr int kRestFactor = 4;
// The same for an optional answer, which may be far dearer and must not slow the others.
constexpr int kOptionalRestFactor = 20;
constexpr Nanos kStatusInterval = 5 * kSecond;

std::string alerts_banner(const v1::AlertsAnswer& open) {
  const std::vector<std::string> firing = firing_summaries(open);
  if (firing.empty()) return "";
  const std::string lead =
      firing.size() == 1 ? "ALERT" : fmt::format("{} INCIDENTS", firing.size());
  return fmt::format("{}: {}", lead, printable(firing.front()));
}

// Asks the daemon and reads the keyboard in one loop, and waits for neither.
class LiveView {
 public:
  LiveView(Invocation& invocation, Navigator navigator)
      : invocation_(invocation),
        navigator_(std::move(navigator)),
        reconnects_(!invocation.recorded() && !invocation.has("--standalone")) {}

  void run() {
    while (true) {
      talk();
      terminal_.draw(compose_frame(navigator_, surroundings_, terminal_.room(), wall_now()));
      const Nanos rest = std::clamp(next_round_ - mono_now(), 0ns, kSecond);
      signals_.wait({STDIN_FILENO, jobs_.empty() ? -1 : invocation_.connection().descriptor()},
                    static_cast<int>((jobs_.empty() ? rest : kSecond) / kMillisecond) + 1);
      while (const std::optional<int> signal = signals_.take()) {
        if (*signal != SIGWINCH) return;
      }
      if (terminal_.hung_up() || !read_keys()) return;
    }
  }

 private:
  struct Job {
    Exchange exchange;
    std::function<void(const Error* failure)> done;
  };

  // False to quit.
  bool read_keys() {
    while (const std::optional<int> key = terminal_.read_key()) {
      if (*key == keys::kRedraw) terminal_.forget();
      const WallTime now = wall_now();
      const auto outcome =
          navigator_.press(*key, body_room(surroundings_, terminal_.room(), now), now);
      if (outcome == Navigator::Outcome::quit) return false;
      if (outcome == Navigator::Outcome::ask_again) {
        // The pending jobs' screen may be gone.
        jobs_.clear();
        next_round_ = {};
        moved_ = true;
      }
    }
    return true;
  }

  void talk() {
    try {
      if (jobs_.empty() && mono_now() >= next_round_) start_round();
      while (!jobs_.empty() && take_answer()) {
      }
    } catch (const Error& error) {
      if (!reconnects_) {
        invocation_.disconnect();
        invocation_.connection();  // throws what the private daemon said as it ended
      }
      jobs_.clear();
      invocation_.disconnect();
      surroundings_.banner =
          printable(fmt::format("NOT CONNECTED, trying again: {}",
                                error.cause().empty() ? std::string(error.what()) : error.cause()));
      next_round_ = mono_now() + kSecond / 2;
      next_status_ = {};
      moved_ = true;
    }
  }

  void start_round() {
    invocation_.connection();
    round_began_ = mono_now();
    if (mono_now() >= next_status_) add_status_job();
    if (moved_) next_optional_ = {};
    // A range that stands still is asked for only once.
    if (std::exchange(moved_, false) || navigator_.period().live()) add_screen_jobs();
    if (!invocation_.recorded()) add_alerts_job();
    std::stable_partition(jobs_.begin(), jobs_.end(),
                          [](const Job& job) { return !job.exchange.optional; });
    if (jobs_.empty()) {
      next_round_ = mono_now() + kSecond;
    } else {
      send_first_job();
    }
  }

  void send_first_job() {
    job_sent_ = mono_now();
    invocation_.connection().send(*jobs_.front().exchange.request);
  }

  void add_screen_jobs() {
    Navigator::Pane& pane = navigator_.pane();
    const auto left = std::make_shared<std::size_t>(0);
    for (const Exchange& exchange : pane.screen->ask(navigator_.question())) {
      if (exchange.optional) {
        if (mono_now() >= next_optional_) add_optional_job(exchange);
        continue;
      }
      ++*left;
      jobs_.push_back({exchange, [this, &pane, left](const Error* failure) {
                         if (failure != nullptr) {
                           pane.failure = failure->describe();
                           add_coverage_job();
                         } else if (--*left == 0) {
                           pane.failure.clear();
                           pane.answered = true;
                           const Page page = pane.screen->page({}, wall_now());
                           surroundings_.topics = page.topics;
                           note_coverage(page.coverage);
                         }
                       }});
    }
  }

  void add_optional_job(const Exchange& exchange) {
    jobs_.push_back({exchange, [this, answer = exchange.answer](const Error* failure) {
                       if (failure != nullptr) answer->Clear();
                       const Nanos took = mono_now() - job_sent_;
                       next_optional_ = mono_now() + std::min(kOptionalRestFactor * took, kMinute);
                       round_began_ += took;
                     }});
  }

  // A screen that is not about samples still has the bar and the totals around it.
  void add_coverage_job() {
    const auto request = std::make_shared<v1::TopRequest>();
    *request->mutable_range() = navigator_.period().range();
    *request->mutable_filter()->mutable_hosts() = navigator_.question().filter.hosts();
    request->set_by("context");
    jobs_.push_back({{request, &contexts_}, [this](const Error* failure) {
                       if (failure == nullptr) note_coverage(&contexts_.coverage());
                     }});
  }

  void note_coverage(const v1::Coverage* coverage) {
    if (coverage == nullptr) {
      add_coverage_job();
      return;
    }
    surroundings_.coverage = *coverage;
    if (navigator_.period().set_shown(*coverage)) moved_ = true;
  }

  void add_status_job() {
    jobs_.push_back(
        {{std::make_shared<v1::StatusRequest>(), &status_}, [this](const Error* failure) {
           // A recording does not change, and its status reads all of it.
           next_status_ = invocation_.recorded() ? MonoTime::max() : mono_now() + kStatusInterval;
           if (failure != nullptr) return;
           navigator_.period().set_extent(wall_from_ns(status_.oldest_unix_ns()),
                                          wall_from_ns(status_.coverage().to_unix_ns()));
           if (!invocation_.recorded()) note_own_cost();
         }});
  }

  // What the daemon costs now, this view's questions included, and not its mean since the start.
  void note_own_cost() {
    const v1::OwnCost& cost = status_.cost();
    const double seconds = to_seconds(mono_now() - cost_read_);
    const WallTime started = wall_from_ns(status_.started_unix_ns());
    const bool same_daemon = std::exchange(daemon_started_, started) == started;
    const double spent = cost.cpu_seconds() + cost.bpf_seconds();
    const double cores =
        same_daemon ? (spent - cpu_seconds_) / seconds : cost.cpu_cores() + cost.bpf_cores();
    const bool only_its_start = !same_daemon && wall_now() - daemon_started_ < kMinute;
    cpu_seconds_ = spent;
    cost_read_ = mono_now();
    surroundings_.own_cost = fmt::format(
        "kheatd: {}{} MB", only_its_start ? "" : percent(std::max(cores, 0.0)) + " CPU, ",
        cost.resident_bytes() / 1'000'000);
  }

  void add_alerts_job() {
    const auto request = std::make_shared<v1::AlertsRequest>();
    request->set_open_only(true);
    jobs_.push_back({{request, &alerts_}, [this](const Error* failure) {
                       surroundings_.banner = failure == nullptr ? alerts_banner(alerts_) : "";
                     }});
  }

  // False once there is nothing to do but wait.
  bool take_answer() {
    Connection& connection = invocation_.connection();
    try {
      const auto progress = connection.receive(*jobs_.front().exchange.answer);
      if (progress != Connection::Progress::ended) {
        return progress == Connection::Progress::answered;
      }
      jobs_.front().done(nullptr);
    } catch (const Disconnected&) {
      throw;
    } catch (const Error& failure) {
      jobs_.front().done(&failure);
    }
    jobs_.pop_front();
    if (!jobs_.empty()) {
      send_first_job();
      return true;
    }
    // A new daemon's first answer takes long only because it waits for its first window.
    const Nanos took = std::exchange(first_round_, false) ? 0ns : mono_now() - round_began_;
    const Nanos rest = std::min(kRestFactor * took, kMinute);
    next_round_ = mono_now() + rest + kSecond -
                  (wall_now() + rest - kAfterTheSecond).time_since_epoch() % kSecond;
    return false;
  }

  Invocation& invocation_;
  Navigator navigator_;
  bool reconnects_;
  // Before the terminal, so that ncurses leaves these signals alone.
  SignalPipe signals_{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH};
  Terminal terminal_;
  Surroundings surroundings_;

  std::deque<Job> jobs_;  // the first has been sent
  bool moved_ = true;
  bool first_round_ = true;
  MonoTime round_began_{};
  MonoTime next_round_{};
  MonoTime next_status_{};
  MonoTime job_sent_{};
  MonoTime next_optional_{};

  v1::StatusAnswer status_;
  v1::AlertsAnswer alerts_;
  v1::TopAnswer contexts_;
  WallTime daemon_started_{};
  double cpu_seconds_ = 0;
  MonoTime cost_read_{};
};

}  // namespace

bool wants_live_view(const Invocation& invocation) {
  for (const char* option : {"--plain", "--json", "--for", "--follow", "--limit"}) {
    if (invocation.has(option)) return false;
  }
  // Debug information takes too long to read for that to be done each second.
  if (invocation.has("--inline") || invocation.value("--by") == "line") return false;
  return invocation.measure().empty() && invocation.workload().empty() && Terminal::usable();
}

int run_live_view(Invocation& invocation) {
  Navigator navigator(
      all_tabs(), invocation.filter(),
      {invocation.value("--by"), invocation.value("--sort") == "total" ? "total" : ""},
      Period(invocation.range(), invocation.recorded()));
  // A daemon that is not there at the start is an error, in plain text.
  invocation.connection();
  LiveView(invocation, std::move(navigator)).run();
  return 0;
}

}  // namespace kheat
