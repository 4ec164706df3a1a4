// The findings of `kheat why`: in brief, and as a tab of their own.

#include "client/tui/screens/why.h"

#include <fmt/format.h>

#include "client/output/format.h"
#include "client/output/why_text.h"
#include "client/tui/screens/tabs.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::uint32_t kFindingsInBrief = 3;

// What the finding's deeper command shows.
Subject finding_subject(const v1::Finding& finding, const v1::Filter& filter) {
  Subject subject{Subject::Kind::task, finding.title(), filter};
  const auto& words = finding.command();
  if (words.empty()) return subject;
  if (words[0] == "modules" && words.size() > 1) return module_subject(words[1], filter);
  if (words[0] == "tree") subject.tab = "Tree";
  if (words[0] == "latency") subject.tab = "Waits";
  for (int i = 1; i < words.size(); ++i) {
    const std::string& option = words[i];
    const std::string value = i + 1 < words.size() ? words[i + 1] : "";
    if (option == "--callers" || option == "--callees") {
      return {.kind = Subject::Kind::function,
              .title = value,
              .filter = filter,
              .name = value,
              .tab = option == "--callers" ? "Callers" : "Callees"};
    }
    const auto choose = [&](google::protobuf::RepeatedPtrField<std::string>* field) {
      field->Clear();
      *field->Add() = value;
    };
    if (option == "--by") subject.by = value;
    if (option == "--kernel") subject.filter.set_kernel(true);
    if (option == "--function") choose(subject.filter.mutable_functions());
    if (option == "--comm") choose(subject.filter.mutable_comms());
    if (option == "--cgroup") choose(subject.filter.mutable_cgroups());
    if (option == "--context") {
      subject.filter.clear_contexts();
      for (const std::string_view name : split(value, ',')) {
        subject.filter.add_contexts(std::string(name));
      }
    }
  }
  return subject;
}

// The finding and the filter must outlive the line.
void lead_to_finding(Line& line, const v1::Finding& finding, const v1::Filter& filter) {
  line.opens = [&finding, &filter] { return finding_subject(finding, filter); };
}

// The text of `kheat why`. Each line of a finding leads deeper.
class FindingsScreen : public Screen {
 public:
  std::vector<Exchange> ask(const Question& question) override {
    filter_ = question.filter;
    return {{request_for<v1::WhyRequest>(question), &answer_}};
  }

  Page page(Room room, WallTime now) const override {
    const WhyParts parts = why_parts(answer_, now, room.width);
    Page page = page_of(parts.verdict);
    page.coverage = &answer_.coverage();
    for (int i = 0; i < answer_.rows_size(); ++i) {
      page.lines.emplace_back();
      if (i == 0) page.start_at = static_cast<int>(page.lines.size());
      const auto add = [&](const std::string& text, Style style) {
        for (Line& line : page_of(text).lines) {
          line.style = style;
          lead_to_finding(line, answer_.rows(i), filter_);
          page.lines.push_back(std::move(line));
        }
      };
      add(parts.findings[i].heading, Style::hot);
      add(parts.findings[i].details + deeper_line("press Enter"), Style::plain);
    }
    for (Line& line : page_of(parts.rest).lines) page.lines.push_back(std::move(line));
    return page;
  }

 private:
  v1::Filter filter_;
  v1::WhyAnswer answer_;
};

}  // namespace

std::vector<Exchange> VerdictScreen::ask(const Question& question) {
  filter_ = question.filter;
  const auto request = request_for<v1::WhyRequest>(question);
  request->set_limit(kFindingsInBrief);
  return {{.request = request, .answer = &answer_, .optional = true}};
}

Page VerdictScreen::page(Room room, WallTime now) const {
  Page page;
  page.titles = (answer_.summary().empty() ? "No verdict yet." : printable(answer_.summary())) +
                "  (w: more)";
  for (const v1::Finding& finding : answer_.rows()) {
    std::string text = "  " + finding_heading(finding, now);
    if (!finding.processes().empty()) {
      const std::string longer =
          fmt::format("{}, by {}", text, printable(finding.processes(0).name()));
      if (display_width(longer) <= room.width) text = longer;
    }
    Line& line = page.lines.emplace_back(Line{cut_to(text, room.width), Style::hot,
                                              printable(finding.title() + ' ' + finding.module())});
    lead_to_finding(line, finding, filter_);
  }
  return page;
}

std::unique_ptr<Screen> make_findings(const Subject& subject, const Preferences& /*chosen*/) {
  const bool fits = subject.kind == Subject::Kind::other && subject.name == kWhySubject;
  return fits ? std::make_unique<FindingsScreen>() : nullptr;
}

}  // namespace kheat
