#include "client/tui/navigator.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "client/tui/frame.h"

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
  for (const int key : pressed) navigator.press(key, {}, 0);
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
  ASSERT_EQ(navigator.page({}, 0).lines.size(), 1);
  EXPECT_EQ(navigator.page({}, 0).lines[0].text, "Qla2xxx");
  press_keys(navigator, {keys::kEscape});
  EXPECT_EQ(navigator.page({}, 0).lines.size(), 2);
}

RC_GTEST_PROP(Navigator, AnyKeysInAnyRoomKeepTheCursorInSight, ()) {
  Navigator navigator = navigator_over(std::vector<std::string>(*rc::gen::inRange(0U, 40U), "m"));
  const Room room{*rc::gen::inRange(1U, 100U), *rc::gen::inRange(2U, 30U)};
  const auto key =
      rc::gen::oneOf(rc::gen::inRange(0, 128), rc::gen::inRange<int>(keys::kUp, keys::kF1));
  for (const int pressed : *rc::gen::resize(20, rc::gen::container<std::vector<int>>(key))) {
    const Room body = body_room({}, room, 0);
    navigator.press(pressed, body, 0);
    navigator.pane().answered = true;
    RC_ASSERT(compose_frame(navigator, {}, room, 0).size() == room.height);
    if (navigator.page(body, 0).lines.empty() || body.height == 0) continue;
    RC_ASSERT(navigator.pane().cursor - navigator.pane().top < body.height);
  }
}

Period period_showing(WallTime oldest, WallTime newest, bool recorded) {
  Period period({}, recorded);
  v1::Coverage shown;
  shown.set_to_unix_ns(newest);
  period.set_extent(oldest, newest);
  period.set_shown(shown);
  return period;
}

TEST(Period, GoesBackNoFurtherThanHistoryAndForwardToLive) {
  Period period = period_showing(75 * kSecond, 100 * kSecond, false);
  period.earlier();
  EXPECT_EQ(period.range().until_unix_ns(), 90 * kSecond);
  period.earlier();
  EXPECT_EQ(period.range().until_unix_ns(), 85 * kSecond);
  period.later();
  EXPECT_FALSE(period.live());
  period.later();
  EXPECT_TRUE(period.live());
}

TEST(Period, RecordingStartsWholeAndCanBeMadeWholeAgain) {
  Period period = period_showing(70 * kSecond, 100 * kSecond, true);
  EXPECT_FALSE(period.range().has_last_ns());
  period.later();
  EXPECT_EQ(period.range().until_unix_ns(), 80 * kSecond);
  period.longer();
  EXPECT_EQ(period.range().ByteSizeLong(), 0);
}

}  // namespace
}  // namespace kheat
