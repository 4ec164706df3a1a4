#include "client/tui/navigator.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "client/tui/frame.h"
#include "client/tui/screens/tabs.h"
#include "kheat/v1/alerts.pb.h"
#include "kheat/v1/profile.pb.h"
#include "kheat/v1/why.pb.h"

namespace kheat {
namespace {

// What every ListScreen shows.
std::vector<std::string> listed_names;

class ListScreen : public Screen {
 public:
  std::vector<Exchange> ask(const Question& /*question*/) override { return {}; }
  Page page(Room /*room*/, WallTime /*now*/) const override {
    Page page;
    for (const std::string& name : listed_names) {
      page.lines.push_back(
          {name, {}, name, [name] { return module_subject("module:" + name, {}); }});
    }
    return page;
  }
};

Navigator navigator_over(std::vector<std::string> names) {
  listed_names = std::move(names);
  const Tab tab{"List", [](const Subject&, const Preferences&) -> std::unique_ptr<Screen> {
                  return std::make_unique<ListScreen>();
                }};
  Navigator navigator({tab}, {}, {}, Period({}, false));
  navigator.pane().answered = true;
  return navigator;
}

void press_keys(Navigator& navigator, const std::vector<int>& pressed) {
  for (const int key : pressed) navigator.press(key, {}, WallTime{});
}

TEST(Navigator, CursorStaysWithItsLineWhenTheOrderChanges) {
  Navigator navigator = navigator_over({"a", "b", "c"});
  press_keys(navigator, {keys::kDown});
  listed_names = {"c", "a", "", "b"};
  press_keys(navigator, {keys::kEnter});
  EXPECT_EQ(navigator.question().filter.modules(0), "module:b");
  press_keys(navigator, {keys::kEscape});
  EXPECT_TRUE(navigator.question().filter.modules().empty());
}

TEST(Navigator, SearchTakesEveryLetterAndEscapeClearsIt) {
  Navigator navigator = navigator_over({"xfs", "Qla2xxx"});
  press_keys(navigator, {'/', 'q', 'z', keys::kBackspace, keys::kEnter});
  ASSERT_EQ(navigator.page({}, WallTime{}).lines.size(), 1);
  EXPECT_EQ(navigator.page({}, WallTime{}).lines[0].text, "Qla2xxx");
  press_keys(navigator, {keys::kEscape});
  EXPECT_EQ(navigator.page({}, WallTime{}).lines.size(), 2);
}

RC_GTEST_PROP(Navigator, AnyKeysInAnyRoomKeepTheCursorInSight, ()) {
  Navigator navigator = navigator_over(std::vector<std::string>(*rc::gen::inRange(0U, 40U), "m"));
  const Room room{*rc::gen::inRange(1U, 100U), *rc::gen::inRange(2U, 30U)};
  const auto key =
      rc::gen::oneOf(rc::gen::inRange(0, 128), rc::gen::inRange<int>(keys::kUp, keys::kF1));
  for (const int pressed : *rc::gen::resize(20, rc::gen::container<std::vector<int>>(key))) {
    const Room body = body_room({}, room, WallTime{});
    navigator.press(pressed, body, WallTime{});
    navigator.pane().answered = true;
    RC_ASSERT(compose_frame(navigator, {}, room, WallTime{}).size() == room.height);
    if (navigator.page(body, WallTime{}).lines.empty() || body.height == 0) continue;
    RC_ASSERT(navigator.pane().cursor - navigator.pane().top < body.height);
  }
}

Navigator view_by(const std::string& by) { return {all_tabs(), {}, {.by = by}, Period({}, false)}; }

// Gives the current screen this answer.
void answer_screen(Navigator& navigator, const Message& answer) {
  navigator.pane().screen->ask(navigator.question()).at(0).answer->CopyFrom(answer);
  navigator.pane().answered = true;
}

// The request that follows a key on a top table of one row.
v1::TopRequest top_after_key(Navigator& navigator, const std::string& by, const v1::TopRow& row,
                             int key) {
  v1::TopAnswer answer;
  answer.set_by(by);
  *answer.add_rows() = row;
  answer_screen(navigator, answer);
  press_keys(navigator, {key});
  return dynamic_cast<const v1::TopRequest&>(
      *navigator.pane().screen->ask(navigator.question()).at(0).request);
}

TEST(Navigator, TheProcessesBehindAFunctionAreThoseWithItInItsModule) {
  Navigator navigator = view_by("function");
  v1::TopRow row;
  row.set_name("operator*");
  row.set_module("[jit]");
  row.set_kind("user");
  const v1::TopRequest request = top_after_key(navigator, "function", row, 't');
  EXPECT_EQ(request.by(), "process");
  EXPECT_EQ(request.filter().functions().at(0), R"(operator\*)");
  EXPECT_EQ(request.filter().function_modules().at(0), R"(user:\[jit])");
}

TEST(Navigator, ACgroupOpensWithoutItsDescendantsAndAThreadWithoutItsSiblings) {
  Navigator cgroups = view_by("cgroup");
  v1::TopRow row;
  row.set_cgroup("/");
  const v1::Filter root = top_after_key(cgroups, "cgroup", row, keys::kEnter).filter();
  EXPECT_TRUE(root.exact_cgroups());
  EXPECT_TRUE(root.has_interrupted() && !root.interrupted());

  Navigator threads = view_by("thread");
  row.Clear();
  row.set_name("worker (interrupted)");
  row.set_interrupted(true);
  row.set_pid(7);
  row.set_tid(8);
  const v1::Filter thread = top_after_key(threads, "thread", row, keys::kEnter).filter();
  EXPECT_EQ(thread.tids().at(0), 8);
  EXPECT_EQ(thread.comms().at(0), "worker");
  EXPECT_TRUE(thread.interrupted());
}

TEST(Navigator, ASubsystemACallAndAContainerOpenAsFilters) {
  v1::TopRow row;
  row.set_name("memory");
  Navigator subsystems = view_by("subsystem");
  EXPECT_EQ(top_after_key(subsystems, "subsystem", row, keys::kEnter).filter().subsystems().at(0),
            "memory");
  Navigator calls = view_by("subsystem");
  EXPECT_EQ(top_after_key(calls, "subsystem", row, 'b').by(), "syscall");
  row.set_name("[page fault]");
  EXPECT_EQ(top_after_key(calls, "syscall", row, keys::kEnter).filter().syscalls().at(0),
            R"(\[page fault])");
  row.set_name("web");
  Navigator containers = view_by("container");
  EXPECT_EQ(top_after_key(containers, "container", row, keys::kEnter).filter().containers().at(0),
            "web");
}

TEST(Navigator, WorkForACgroupOpensByTheWorkersOwnName) {
  Navigator navigator = view_by("process");
  v1::TopRow row;
  row.set_name("kworker/u4:2+flush-254:0 (for shop-db)");
  row.set_on_behalf_of("/db");
  const v1::Filter filter = top_after_key(navigator, "process", row, keys::kEnter).filter();
  EXPECT_EQ(filter.comms().at(0), "kworker/u4:2+flush-254:0");
  EXPECT_EQ(filter.cgroups().at(0), "/db");
}

// The request that follows Enter on a finding with this deeper command.
std::shared_ptr<const Message> request_deeper_than(const std::vector<std::string>& command) {
  Navigator navigator = view_by("");
  press_keys(navigator, {'w'});
  v1::WhyAnswer answer;
  answer.set_summary("The trouble is something.");
  answer.add_rows()->mutable_command()->Add(command.begin(), command.end());
  answer_screen(navigator, answer);
  press_keys(navigator, {keys::kEnter});
  return navigator.pane().screen->ask(navigator.question()).at(0).request;
}

TEST(Navigator, AFindingOpensWhatItsDeeperCommandShows) {
  const auto callees = request_deeper_than({"tree", "--callees", "nft_do_chain"});
  EXPECT_EQ(dynamic_cast<const v1::TreeRequest&>(*callees).callees(), "nft_do_chain");
  const auto calls = request_deeper_than({"top", "--by", "syscall", "--function", "audit"});
  EXPECT_EQ(dynamic_cast<const v1::TopRequest&>(*calls).by(), "syscall");
  EXPECT_EQ(dynamic_cast<const v1::TopRequest&>(*calls).filter().functions().at(0), "audit");
  const auto module = request_deeper_than({"modules", "builtin:ext4"});
  EXPECT_EQ(dynamic_cast<const v1::TopRequest&>(*module).filter().modules().at(0), "builtin:ext4");
}

TEST(Navigator, AKeyThatDoesNotApplyToALineShowsNothingElseInItsPlace) {
  Navigator cpus = view_by("cpu");
  v1::TopRow folded;
  folded.set_name("[other]");
  EXPECT_EQ(top_after_key(cpus, "cpu", folded, keys::kEnter).by(), "cpu");
  EXPECT_EQ(top_after_key(cpus, "cpu", folded, 't').by(), "cpu");

  press_keys(cpus, {'6'});
  v1::AlertsAnswer alerts;
  alerts.add_rows()->set_module("xfs");
  answer_screen(cpus, alerts);
  press_keys(cpus, {'t'});
  EXPECT_EQ(cpus.pane().tab.title, "Alerts");
}

TEST(Navigator, AScreenSaysHowManyRowsItsLimitLeftOut) {
  Navigator navigator = view_by("function");
  v1::TopAnswer answer;
  answer.add_rows()->set_name("f");
  answer.set_omitted(1200);
  answer_screen(navigator, answer);
  EXPECT_EQ(navigator.page({}, WallTime{}).lines.back().text,
            "1,200 more rows: / searches those too.");
}

TEST(Frame, ALossStandsOutAboveTheLimits) {
  Navigator navigator = navigator_over({"a"});
  Surroundings surroundings{.coverage = v1::Coverage()};
  surroundings.coverage->set_covered_seconds(1);
  surroundings.coverage->set_steal_cores(0.5);
  surroundings.coverage->add_bounds()->set_notice("Raise history.keep.");
  const std::vector<Spans> rows = compose_frame(navigator, surroundings, {}, WallTime{});
  EXPECT_EQ(rows.at(20).at(0).text, "warning: Raise history.keep.");
  EXPECT_EQ(rows.at(20).at(0).style, Style::hot);
  EXPECT_EQ(rows.at(21).at(0).style, Style::faint);
}

Period period_showing(WallTime oldest, WallTime newest, bool recorded) {
  Period period({}, recorded);
  v1::Coverage shown;
  shown.set_to_unix_ns(ns_of(newest));
  period.set_extent(oldest, newest);
  period.set_shown(shown);
  return period;
}

TEST(Period, GoesBackNoFurtherThanHistoryAndForwardToLive) {
  Period period = period_showing(WallTime(75 * kSecond), WallTime(100 * kSecond), false);
  period.earlier();
  EXPECT_EQ(period.range().until_unix_ns(), (90 * kSecond).count());
  period.earlier();
  EXPECT_EQ(period.range().until_unix_ns(), (85 * kSecond).count());
  period.later();
  EXPECT_FALSE(period.live());
  period.later();
  EXPECT_TRUE(period.live());
}

TEST(Period, RecordingStartsWholeAndCanBeMadeWholeAgain) {
  Period period = period_showing(WallTime(70 * kSecond), WallTime(100 * kSecond), true);
  EXPECT_FALSE(period.range().has_last_ns());
  period.later();
  EXPECT_EQ(period.range().until_unix_ns(), (80 * kSecond).count());
  period.longer();
  EXPECT_EQ(period.range().ByteSizeLong(), 0);
}

}  // namespace
}  // namespace kheat
