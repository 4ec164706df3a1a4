// The tab that lists alerts, and the one that explains an alert.

#include <fmt/format.h>

#include "client/output/alert_report.h"
#include "client/output/alert_text.h"
#include "client/tui/screens/tabs.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::string_view kAlertSubject = "alert ";

class AlertsScreen : public Screen {
 public:
  // Asks for the last day's alerts, up to the moment that is shown.
  std::vector<Exchange> ask(const Question& question) override {
    const auto request = std::make_shared<v1::AlertsRequest>();
    if (question.range.has_until_unix_ns()) {
      request->mutable_range()->set_until_unix_ns(question.range.until_unix_ns());
    }
    *request->mutable_filter()->mutable_modules() = question.filter.modules();
    request->set_limit(300);
    return {{request, &answer_}};
  }

  Page page(Room room, WallTime now) const override {
    Page page = page_of(alerts_table(answer_, now), room.width);
    page.if_empty = "No alert in the last 24 hours.";
    std::vector<const v1::Alert*> alerts;
    for (const Incident& incident : incidents_of(answer_)) {
      alerts.insert(alerts.end(), incident.begin(), incident.end());
    }
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const v1::Alert& alert = *alerts.at(i);
      Line& line = page.lines[i];
      line.name = fmt::format("{} {} {}", alert.id(), alert.rule(), alert.module());
      if (alert.state() != "resolved") {
        line.style = alert.state() == "firing" ? Style::hot : Style::warm;
      }
      line.opens = [name = fmt::format("{}{}", kAlertSubject, alert.id())] {
        return Subject{.kind = Subject::Kind::other, .title = name, .name = name};
      };
    }
    if (const std::string stories = incident_stories(answer_, now); !stories.empty()) {
      for (const Line& line : page_of('\n' + stories).lines) page.lines.push_back({line.text});
    }
    return page;
  }

 private:
  v1::AlertsAnswer answer_;
};

class EvidenceScreen : public Screen {
 public:
  explicit EvidenceScreen(std::uint64_t id) : id_(id) {}

  std::vector<Exchange> ask(const Question& /*question*/) override {
    const auto request = std::make_shared<v1::ShowAlertRequest>();
    request->set_id(id_);
    return {{request, &alert_}};
  }

  Page page(Room /*room*/, WallTime now) const override {
    return page_of(alert_report(alert_, now));
  }

 private:
  std::uint64_t id_;
  v1::Alert alert_;
};

}  // namespace

std::unique_ptr<Screen> make_alerts(const Subject& subject, const Preferences& /*chosen*/) {
  return subject.kind == Subject::Kind::machine ? std::make_unique<AlertsScreen>() : nullptr;
}

std::unique_ptr<Screen> make_evidence(const Subject& subject, const Preferences& /*chosen*/) {
  if (subject.kind != Subject::Kind::other || !subject.name.starts_with(kAlertSubject)) {
    return nullptr;
  }
  const auto id = parse_integer<std::uint64_t>(subject.name.substr(kAlertSubject.size()));
  return std::make_unique<EvidenceScreen>(id.value_or(0));
}

}  // namespace kheat
