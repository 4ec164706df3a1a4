#include "daemon/app/daemon.h"

#include <fmt/format.h>

#include <atomic>
#include <mutex>

#include "common/version.h"
#include "daemon/app/config_status.h"
#include "daemon/app/supervision.h"
#include "daemon/app/temporary_directory.h"
#include "daemon/app/window_feed.h"
#include "daemon/base/log.h"
#include "daemon/collect/collector.h"
#include "daemon/perf_data/open_files.h"
#include "daemon/push/pushes.h"
#include "daemon/server/event_loop.h"
#include "daemon/server/http_routes.h"
#include "daemon/server/http_server.h"
#include "daemon/server/metrics.h"
#include "daemon/server/query_pool.h"
#include "daemon/server/socket_file.h"
#include "daemon/server/socket_server.h"
#include "daemon/service/ranges/live_ranges.h"
#include "daemon/service/ranges/ranges.h"
#include "daemon/service/ranges/recorded_ranges.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/services.h"
#include "daemon/service/traces/traces.h"

namespace kheat {
namespace {

// Owns every part of the daemon, and starts and stops them in order.
class Daemon final : public RunningDaemon {
 public:
  Daemon(Flags flags, PrivateUse use)
      : flags_(std::move(flags)),
        only_client_(std::move(use.client)),
        first_config_(std::make_shared<const Config>(load_config(flags_))),
        config_(first_config_) {
    // Made only once signals are blocked, so that none can end the process and leave the directory.
    if (use.temporary_state) temporary_state_.emplace(flags_.state_dir.value_or(""));
  }

  // Stops the servers, then the queries, then the collector. The services go only after the last
  // window has reached them.
  ~Daemon() override {
    if (server_) server_->stop();
    http_->stop();
    pool_.stop();
    if (live_ranges_) live_ranges_->clear();
    sampling_ = nullptr;
    if (traces_) traces_->let_go_of_collector();
    stopping_ = true;
    collector_.reset();
    feed_.clear();
    hooks_ = {};
    traces_.reset();
    routes_.clear();
  }

  void run() {
    const std::string place = only_client_ ? "its client's connection" : flags_.socket;
    if (!only_client_) check_socket_is_free(flags_.socket);
    http_->configure(config_->http);
    if (flags_.replay.empty()) {
      start_sampling();
    } else {
      // Checking every block of a large recording takes long, as does naming a perf.data file.
      Signals::interruptible(
          [this] { recordings_ = open_replayed_files(flags_.replay, flags_.salvage); });
    }
    start_services();
    set_query_memory();
    on_reload([this] { set_query_memory(); });
    feed_.open();
    serve_clients();
    signals_.watch(loop_, [this] {
      server_->check_file();
      return config_status_.reload([this](Config wanted) { return apply(std::move(wanted)); });
    });

    log::info("kheatd {} is {}, and answers on {}", version(), activity(), place);
    notify_systemd("READY=1");
    loop_.run();
    notify_systemd("STOPPING=1");
    log::info("stopping");
    if (failure_) throw Error(*failure_);
  }

  Router& router() override { return pool_; }
  const Archive& archive() const override { return store_ ? *store_ : *recordings_; }
  Collector* collector() override { return sampling_; }
  Traces& traces() override { return *traces_; }
  const Pushes* pushes() const override { return pushes_.get(); }

  std::vector<LoadedImage> loaded_images() const override {
    const Collector* collector = sampling_;
    return collector != nullptr ? collector->loaded_images() : archive().loaded_images();
  }

  std::shared_ptr<const Config> config() const override {
    const std::lock_guard lock(mutex_);
    return config_;
  }

  void on_window(WindowFeed::Listener listener) override { feed_.subscribe(std::move(listener)); }
  void on_reload(std::function<void()> apply) override { add(hooks_.reload, std::move(apply)); }
  void on_health(std::function<void(Health&)> report) override {
    add(hooks_.health, std::move(report));
  }
  void on_metrics(std::function<void(Metrics&)> report) override {
    add(hooks_.metrics, std::move(report));
  }
  void on_report(std::function<void(const Peer&, ReportParts&)> hook) override {
    add(hooks_.report, std::move(hook));
  }
  void add_report_parts(const Peer& peer, ReportParts& parts) const override {
    for (const auto& hook : copy_of(hooks_.report)) hook(peer, parts);
  }
  void on_http(const std::string& path, HttpHandler handler) override {
    routes_.add(path, std::move(handler));
  }

  Health health() const override {
    Health health;
    if (const Collector* collector = sampling_) collector->report(health);
    if (store_) store_->report(health);
    for (const auto& report : copy_of(hooks_.health)) report(health);
    pool_.report(health);
    if (server_) server_->report(health);
    if (store_) http_->report(health);
    config_status_.report(health);
    return health;
  }

  void answer_range(const v1::Range& range, Nanos usual, Effort effort, CallPtr call,
                    Answer answer) override {
    RangeAnswer answer_on_pool = [this, effort, weak = std::weak_ptr(call),
                                  shared = std::make_shared<const Answer>(std::move(answer))](
                                     TimeRange over, Call& to) {
      pool_.proceed(weak.lock(), lane_for(effort, over.to - over.from), [this, over, shared, &to] {
        const auto cancelled = [&to] { return to.cancelled(); };
        (*shared)({archive(), over, [this] { return loaded_images(); }, cancelled}, to);
      });
    };
    if (live_ranges_) {
      live_ranges_->answer(from_oldest(stamped(range), oldest()), usual, std::move(call),
                           std::move(answer_on_pool));
    } else {
      answer_recorded(archive(), range, call, std::move(answer_on_pool));
    }
  }

 private:
  struct Hooks {
    std::vector<std::function<void()>> reload;
    std::vector<std::function<void(Health&)>> health;
    std::vector<std::function<void(Metrics&)>> metrics;
    std::vector<std::function<void(const Peer&, ReportParts&)>> report;
  };

  template <typename Hook>
  void add(std::vector<Hook>& hooks, Hook hook) {
    const std::lock_guard lock(mutex_);
    hooks.push_back(std::move(hook));
  }

  template <typename Hook>
  std::vector<Hook> copy_of(const std::vector<Hook>& hooks) const {
    const std::lock_guard lock(mutex_);
    return hooks;
  }

  v1::Range stamped(v1::Range range) const {
    check_range(range);
    if (range.has_since_unix_ns()) {
      range.set_since_unix_ns(ns_of(store_->stamp_for(wall_from_ns(range.since_unix_ns()))));
    }
    if (range.has_until_unix_ns()) {
      range.set_until_unix_ns(ns_of(store_->stamp_for(wall_from_ns(range.until_unix_ns()))));
    }
    return range;
  }

  // Collector thread.
  void keep(Window window) {
    if (std::exchange(first_window_, false)) {
      const Event start{.time = window.start,
                        .kind = EventKind::start,
                        .name = "kheatd",
                        .details = {{"version", version()}}};
      window.events.insert(window.events.begin(), start);
    }
    // Just before the end, which is not part of the window.
    if (stopping_.exchange(false)) {
      window.events.push_back({window.end - 1ns, EventKind::stop, "kheatd"});
    }
    feed_.publish(store_->append(std::move(window)));
  }

  WallTime oldest() const { return store_->extent().value_or(TimeRange{started_, started_}).from; }

  // The kernel may allow fewer samples than were asked for.
  std::string activity() const {
    if (!collector_) return "replaying";
    if (collector_->auto_rate()) return "sampling at an automatic rate";
    Health health;
    collector_->report(health);
    return fmt::format("sampling at {} Hz", health.counters["sampler.frequency"]);
  }

  void start_sampling() {
    store_ = open_store(config_->history);
    pushes_ = std::make_unique<Pushes>(*store_, config_->history.state_dir);
    pushes_->configure(config_->pushes);
    collector_ = std::make_unique<Collector>(config_->sampling,
                                             [this](Window window) { keep(std::move(window)); });
    sampling_ = collector_.get();

    const auto now = [this] { return store_->stamp_for(wall_now()); };
    started_ = now();
    const auto cut = [this] { collector_->cut(); };
    const auto cut_after = [this, cut](Nanos delay) { loop_.after(delay, cut); };
    live_ranges_.emplace(pool_, LiveRanges::Clock{now, cut, cut_after}, started_);
    on_window([this](const WindowPtr& window) {
      live_ranges_->advance({window->start, window->end});
      return true;
    });
    feed_watchdog(loop_, [this] { return collector_->last_progress(); });
  }

  // A daemon that replays is its user's own process, and no service depends on it.
  void set_query_memory() {
    constexpr std::uint64_t kReplayMemory = 2'000'000'000;
    pool_.set_memory(config()->query_memory.value_or(store_ ? kUsualQueryMemory : kReplayMemory));
  }

  void start_services() {
    traces_ = std::make_shared<Traces>(collector(), config()->trace);
    serve_traces(*this);
    serve_alerts(*this);

    serve_code_details(*this);
    serve_module_metrics(*this);
    serve_pprof(*this);
    serve_pages(*this);
    serve_profiles(*this);
    serve_status(*this);
    serve_recordings(*this);
    on_http("/metrics", [this](const HttpRequest&, const std::shared_ptr<HttpCall>& call) {
      Metrics metrics;
      for (const auto& report : copy_of(hooks_.metrics)) report(metrics);
      call->respond("text/plain; version=0.0.4; charset=utf-8", metrics.text());
    });
  }

  void serve_clients() {
    if (only_client_) {
      server_ = serve_one_client(loop_, pool_, std::move(only_client_));
      return;
    }
    server_ = serve_socket(loop_, pool_, flags_.socket, [this](const Error& error) {
      // The service's sandbox lets it write in that folder, but not make it.
      if (!restart_would_make_folder_of(flags_.socket)) return;
      failure_.emplace(error.what(), "its folder has been removed",
                       "systemd makes it at a restart");
      loop_.stop();
    });
  }

  // Returns the changed keys that need a restart.
  std::vector<std::string> apply(Config wanted) {
    // First, since it alone can fail.
    http_->configure(wanted.http);
    std::vector<std::string> left = keys_needing_restart(*first_config_, wanted);
    const CollectorOptions sampling = std::exchange(wanted.sampling, first_config_->sampling);
    wanted.sampling.frequency = sampling.frequency;
    wanted.sampling.auto_rate = sampling.auto_rate;
    wanted.sampling.cpus = sampling.cpus;
    wanted.history.state_dir = first_config_->history.state_dir;

    if (collector_) {
      collector_->set_frequency(sampling.frequency, sampling.auto_rate);
      collector_->set_cpus(sampling.cpus);
    }
    if (store_) store_->reconfigure(wanted.history);
    if (pushes_) pushes_->configure(wanted.pushes);
    {
      const std::lock_guard lock(mutex_);
      config_ = std::make_shared<const Config>(std::move(wanted));
    }
    for (const auto& hook : copy_of(hooks_.reload)) hook();
    return left;
  }

  const Flags flags_;
  UniqueFd only_client_;  // until it is served
  const Signals signals_;
  std::optional<TemporaryDirectory> temporary_state_;
  ConfigStatus config_status_{flags_};
  const std::shared_ptr<const Config> first_config_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Config> config_;
  Hooks hooks_;

  std::optional<Error> failure_;  // why the loop was stopped
  WallTime started_{};
  bool first_window_ = true;
  std::atomic<bool> stopping_ = false;
  QueryPool pool_;
  HttpRoutes routes_{pool_};
  EventLoop loop_;
  const std::shared_ptr<HttpServer> http_ = serve_http(loop_, routes_);
  std::unique_ptr<Store> store_;
  std::unique_ptr<Pushes> pushes_;
  std::unique_ptr<Archive> recordings_;
  WindowFeed feed_;
  std::optional<LiveRanges> live_ranges_;
  std::unique_ptr<Collector> collector_;
  std::atomic<Collector*> sampling_ = nullptr;  // null again before the collector is destroyed
  std::shared_ptr<Traces> traces_;
  std::shared_ptr<SocketServer> server_;
};

}  // namespace

void run_daemon(const Flags& flags, PrivateUse use) { Daemon(flags, std::move(use)).run(); }

}  // namespace kheat
