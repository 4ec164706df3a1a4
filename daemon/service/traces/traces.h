#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/model/health.h"
#include "daemon/server/call.h"
#include "daemon/service/traces/trace_names.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

class Collector;
class SwitchedTracer;

// Keeps each trace and each event attached while a call holds it or the
// configuration asks for it, and at no other time. Any thread but the collector's: attaching and
// detaching are slow.
class Traces : public std::enable_shared_from_this<Traces> {
 public:
  using Hold = std::shared_ptr<void>;

  // The traces that `options` keep on are attached when it returns. Without a collector none is.
  Traces(Collector* collector, const TraceOptions& options);
  ~Traces();

  // The traces are on when this returns, and until the hold is destroyed. The hold replaces any
  // that lend() made for the call's client. Throws UsageError for an unknown name, and Error if one
  // cannot be attached, or if the caller may not start an event. A daemon that replays recordings
  // holds nothing.
  Hold hold(const TraceNames& names, const Call& call,
            std::optional<Nanos> threshold = std::nullopt);

  // As hold(), but until the same client's next hold, or for a few seconds.
  void lend(const TraceNames& names, const Call& call, std::optional<Nanos> threshold);

  // For the range of a command whose events have been lent: one that starts with the loan, where a
  // window was cut. So it has all of the command, and each event is on throughout.
  v1::Range from_loan(v1::Range range, const Call& call) const;

  // Call it before the collector is destroyed. What is attached then stays so.
  void let_go_of_collector();

  void configure(const TraceOptions& options);
  bool are_always_on(const TraceNames& names) const;
  std::set<std::string> events_that_are_on() const;
  // Never waits for an attachment.
  void report(Health& health) const;

 private:
  struct Demand {
    std::set<std::string> names;
    std::optional<Nanos> threshold;
    const void* lent_to = nullptr;
    MonoTime lent_until{};
    std::optional<WallTime> events_lent;
  };
  struct Switch {
    std::string name;
    std::shared_ptr<SwitchedTracer> tracer;
    bool is_event = false;
    bool wanted = false;
    std::optional<Error> failure;
    MonoTime failed{};
  };
  using Ticket = std::list<Demand>::iterator;

  Ticket demand(const TraceNames& names, const Call& call, std::optional<Nanos> threshold);
  void check_events(const std::set<std::string>& events, const Peer& peer) const;
  bool is_configured(const std::string& name) const;
  // Gives each event that is wanted a switch, and takes away those of the others that are off.
  void match_event_switches(Collector& collector);
  void report_events(Health& health) const;
  void withdraw(Ticket ticket);
  // Makes what is attached match what is wanted. What failed is tried again only after a while,
  // unless `retry` names it.
  void reconcile(const std::set<std::string>& retry = {});
  void keep_watch();

  std::atomic<Collector*> collector_;
  std::mutex switching_;  // held while attaching; taken before `mutex_`
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Switch> switches_;
  TraceOptions options_;
  std::list<Demand> demands_;
  bool stopping_ = false;
  std::thread watcher_;  // started when first needed
};

}  // namespace kheat
