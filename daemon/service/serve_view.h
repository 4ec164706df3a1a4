#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/error.h"
#include "daemon/kernel/cgroups.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/source/source_archive.h"
#include "daemon/service/ranges/ranges.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/sampling_holds.h"
#include "daemon/service/traces/traces.h"

namespace kheat {

// How a view is served.
struct ViewOptions {
  Effort effort = Effort::table;
  Nanos usual = kUsualRange;  // what a request without a range is about
  // The measure that the view always shows. Null if the request's filter chooses.
  const Measure* measure = nullptr;
  bool shows_samples = true;  // if not, naming an isolated CPU is no reason to sample it
};

inline code::Caller caller_of(const Peer& peer) {
  return {peer.uid, peer.gid, static_cast<std::uint32_t>(peer.pid)};
}

// Reading debug information takes too long for the lane of quick tables.
template <typename Request>
Effort effort_for(const Request& request, Effort usual) {
  if constexpr (requires { request.filter(), request.by(); }) {
    if (needs_source(request.filter(), request.by())) return Effort::stacks;
  }
  return usual;
}

template <typename Request>
v1::Filter filter_of(const Request& request) {
  v1::Filter filter;
  if constexpr (requires { request.filter(); }) filter = request.filter();
  if constexpr (requires { request.hosts(); }) *filter.mutable_hosts() = request.hosts();
  return filter;
}

// Serves a request that has a `range` with `view(request, input)`, or with
// `view(request, input, peer)`. The input has only the filter's hosts. If its measure needs a
// trace, the trace is on while a range that lies ahead is being answered, and a request without a
// range is about the time to come.
template <typename Request, typename View>
void serve_view(RunningDaemon& daemon, View view, ViewOptions options = {}) {
  const auto answer = [view](const Request& request, const QueryInput& all, const Call& call) {
    const QueryInput input = on_hosts(all, filter_of(request));
    if constexpr (requires { view(request, input); }) {
      return view(request, input);
    } else {
      return view(request, input, call.peer());
    }
  };
  daemon.router().on<Request>([&daemon, answer, options](const Request& request, CallPtr call) {
    v1::Range range = daemon.traces().from_loan(request.range(), *call);
    Traces::Hold hold;
    TraceNames needed;
    bool chooses_measure = false;
    if constexpr (requires { request.filter(); }) {
      if (options.measure == nullptr) needed = traces_for(request.filter());
      chooses_measure = !request.filter().measure().empty();
    }
    needed.add(options.measure);
    const bool live = daemon.collector() != nullptr;
    const v1::Filter filter = filter_of(request);
    check_hosts(daemon.archive(), filter);
    if (live && !filter.cgroups().empty() && !filter.exact_cgroups()) require_cgroups();
    if (!needed.empty() && live && range.ByteSizeLong() == 0 &&
        !daemon.traces().are_always_on(needed)) {
      range.set_for_ns(kUsualRange.count());
    }
    // A trace needs no samples, and those of an isolated CPU would show up in it. An event is
    // counted on the CPUs that are sampled.
    std::shared_ptr<const void> cpus;
    if (needed.traces.empty() && options.shows_samples) {
      cpus = hold_sampling(daemon, range, cpus_named_by(request));
    }
    if ((!needed.empty() || chooses_measure) && reaches_ahead(range)) {
      std::optional<Nanos> threshold;
      if constexpr (requires { request.has_threshold_ns(); }) {
        if (request.has_threshold_ns()) threshold = Nanos(request.threshold_ns());
      }
      hold = daemon.traces().hold(needed, *call, threshold);
      // A dry run over an empty range reports a wrong request now, and not after the wait.
      try {
        const WallTime now = wall_now();
        if (live) answer(request, {daemon.archive(), {now, now}}, *call);
      } catch (const UsageError&) {
        throw;
      } catch (const Error&) {
        // Such as a function that has not run, which an empty range cannot know.
      }
    }
    daemon.answer_range(
        range, options.usual, effort_for(request, options.effort), std::move(call),
        [answer, request, hold = std::move(hold), cpus](const QueryInput& input, Call& to) {
          to.send(answer(request, input, to));
        });
  });
}

}  // namespace kheat
