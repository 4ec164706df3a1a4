#include "daemon/service/status/push_status.h"

#include <functional>

#include "common/text.h"

namespace kheat {

v1::PushStatus push_status_of(const PushProgress& progress) {
  v1::PushStatus status;
  status.set_address(valid_utf8(progress.address));
  status.set_sent_until_unix_ns(ns_of(progress.sent_until));
  status.set_lag_seconds(to_seconds(progress.lag));
  status.set_interval_seconds(to_seconds(progress.interval));
  status.set_sent_requests(progress.sent_requests);
  status.set_sent_bytes(progress.sent_bytes);
  status.set_failed_attempts(progress.failed_attempts);
  status.set_refused_seconds(to_seconds(progress.refused));
  status.set_rejected_profiles(progress.rejected_profiles);
  status.set_expired_seconds(to_seconds(progress.expired));
  status.set_failure(valid_utf8(progress.failure));
  return status;
}

void write_push_metrics(const v1::StatusAnswer& status, Metrics& out) {
  if (status.pushes().empty()) return;
  using Push = v1::PushStatus;
  const auto add_each = [&](auto figure) {
    for (const Push& push : status.pushes()) {
      out.add(static_cast<double>(std::invoke(figure, push)), {{"address", push.address()}});
    }
  };
  out.gauge("kheat_push_lag_seconds", "History that is still to be sent.");
  add_each(&Push::lag_seconds);
  out.gauge("kheat_push_interval_seconds", "How often it sends. Twice that is a normal lag.");
  add_each(&Push::interval_seconds);
  out.counter("kheat_push_sent_requests_total", "Requests that the receiver has taken.");
  add_each(&Push::sent_requests);
  out.counter("kheat_push_sent_bytes_total", "Their bodies, compressed.");
  add_each(&Push::sent_bytes);
  out.counter("kheat_push_failed_attempts_total", "Attempts whose time is sent again.");
  add_each(&Push::failed_attempts);
  out.counter("kheat_push_refused_seconds_total", "Time that the receiver has refused for good.");
  add_each(&Push::refused_seconds);
  out.counter("kheat_push_rejected_profiles_total",
              "Profiles rejected from requests that it took.");
  add_each(&Push::rejected_profiles);
  out.counter("kheat_push_expired_seconds_total", "Time that left history before it was sent.");
  add_each(&Push::expired_seconds);
}

}  // namespace kheat
