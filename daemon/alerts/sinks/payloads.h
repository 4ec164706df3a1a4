#pragma once

#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/post/mail.h"
#include "kheat/v1/alerts.pb.h"

// Alerts as sinks take them. Pure functions.
namespace kheat {

// "[firing] hot-module: module zfs takes 84% of one CPU (usually 0.3%)".
std::string alert_headline(const v1::Alert& alert);

// The sentences that follow the headline: what is happening, the causes at firing and since, the
// incident, and the command that says more. May be empty.
std::string alert_story(const v1::Alert& alert);

// One JSON object and a newline, for commands and webhooks.
std::string alert_json(const v1::Alert& alert, const std::string& host);

// The body for Alertmanager's /api/v2/alerts. Open alerts expire there unless they are sent again
// within five minutes of `now`. In `instance`, "{host}" stands for `host`.
std::string alertmanager_json(const std::vector<v1::Alert>& alerts, const std::string& host,
                              std::string instance, WallTime now);

// Adds the API's path, unless it is there.
std::string alertmanager_url(std::string base);

// An event for PagerDuty's Events API v2: "trigger" while the alert is open, and then "resolve".
std::string pagerduty_json(const v1::Alert& alert, const std::string& host,
                           const std::string& routing_key);

// Its id is the same at each attempt. The mail about an alert's end replies to that about its
// start.
Mail alert_mail(const v1::Alert& alert, const std::string& host, WallTime now);

}  // namespace kheat
