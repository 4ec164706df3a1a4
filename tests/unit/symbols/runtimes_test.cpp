#include "daemon/symbols/runtimes/runtimes.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <utility>

#include "tests/unit/symbols/held_requests.h"

namespace kheat::user {
namespace {

struct RememberingWalker : ScriptWalker {
  bool attach(std::uint64_t key, script_runtime /*runtime*/, std::string_view /*layout*/) override {
    const auto is_near = [&](std::uint64_t other) {
      return SCRIPT_PROCESS_BUCKET(other) == SCRIPT_PROCESS_BUCKET(key);
    };
    return std::ranges::count_if(attached, is_near) < SCRIPT_PROCESS_WAYS &&
           attached.insert(key).second;
  }
  void detach(std::uint64_t key) override { attached.erase(key); }
  std::vector<script_request> take_requests() override { return std::exchange(requests, {}); }
  void forget(std::uint64_t id) override { forgotten.insert(id); }

  std::set<std::uint64_t> attached, forgotten;
  std::vector<script_request> requests;
};

ScriptCode code_named(const std::string& name) {
  return {{{name, "job.py", 1}}, {{.line = 2}}, {{0, 1}}};
}

class ScriptRuntimes : public testing::Test {
 protected:
  static ProcessKey process(std::uint32_t pid) { return {pid, 1, MonoTime(kSecond)}; }
  static std::uint64_t key(std::uint32_t pid) { return script_process_key(pid, 1, 1'000'000'000); }
  static std::uint64_t frame(std::uint64_t id) {
    return STACK_GAP | std::uint64_t{RUNTIME_PYTHON} << SCRIPT_RUNTIME_SHIFT |
           id << SCRIPT_POSITION_BITS;
  }

  void meet(std::uint32_t pid, Language language = Language::python) {
    runtimes_.found(process(pid), {.language = static_cast<std::uint8_t>(language)}, 0, now_);
  }

  void attach(std::uint32_t pid) {
    meet(pid);
    reader_.answer<AttachRuntime>(RuntimeAttached{.layout = "layout"});
  }

  void pass(Nanos time) {
    now_ += time;
    runtimes_.trim(now_);
    runtimes_.work(now_);
  }

  void send(std::uint32_t pid, std::uint64_t id) {
    walker_.requests.push_back({key(pid), id, {.address = id}});
    runtimes_.work(now_);
  }

  void close_window(std::uint32_t pid, std::uint64_t id) {
    const std::array words{frame(id)};
    runtimes_.prepare({.process = process(pid), .user = words, .user_end = USER_STACK_WHOLE}, now_);
  }

  std::string name(std::uint32_t pid, std::uint64_t id) const {
    const KnownCode::Lines lines = runtimes_.lines_of(process(pid), frame(id));
    return lines.empty() ? "" : lines.front().function->name;
  }

  Health health() const {
    Health health;
    runtimes_.report(health);
    return health;
  }

  MonoTime now_{100 * kSecond};
  HeldRequests reader_;
  RememberingWalker walker_;
  Runtimes runtimes_{reader_, walker_, {Language::java}};
};

TEST_F(ScriptRuntimes, OneProcessNeverLendsAnotherItsNames) {
  attach(10);
  attach(11);
  send(10, 5);
  reader_.answer<ReadScripts>(ScriptsRead{{code_named("knead")}});
  EXPECT_EQ(name(10, 5), "knead");
  EXPECT_EQ(name(11, 5), "");
}

TEST_F(ScriptRuntimes, AnOldProcessIsReadOnceAWindowAndAYoungOneAtOnce) {
  attach(10);
  for (const std::uint64_t id : {1, 2}) {
    pass(10 * kMillisecond);
    send(10, id);
    reader_.answer<ReadScripts>(ScriptsRead{{code_named("young")}});
  }
  pass(kMinute);
  send(10, 3);
  reader_.answer<ReadScripts>(ScriptsRead{{code_named("first")}});
  send(10, 4);
  pass(900 * kMillisecond);
  send(10, 5);
  EXPECT_TRUE(reader_.held.empty());
  close_window(10, 4);
  reader_.answer<ReadScripts>(ScriptsRead{{code_named("second"), code_named("third")}});
  EXPECT_EQ(name(10, 5), "third");
}

TEST_F(ScriptRuntimes, WhatAnAnswerHadNoRoomForIsAskedAgain) {
  attach(10);
  walker_.requests.push_back({key(10), 1});
  send(10, 2);
  reader_.answer<ReadScripts>(ScriptsRead{{code_named("first")}});
  pass(kSecond);
  reader_.answer<ReadScripts>(ScriptsRead{{code_named("second")}});
  EXPECT_EQ(name(10, 2), "second");
}

TEST_F(ScriptRuntimes, TheWalkerSendsAgainWhatWasLostOrDroppedOrUnreadable) {
  attach(10);
  close_window(10, 1);
  EXPECT_THAT(walker_.forgotten, testing::ElementsAre(1));
  walker_.requests.push_back({key(10), 2});
  send(10, 3);
  reader_.answer<ReadScripts>(ScriptsRead{{{}, code_named("knead")}});
  EXPECT_THAT(walker_.forgotten, testing::ElementsAre(1, 2));
  pass(10 * kSecond);
  walker_.forgotten.clear();
  pass(11 * kMinute);
  EXPECT_THAT(walker_.forgotten, testing::ElementsAre(3));
  EXPECT_EQ(health().counters["runtimes.bytes"], 0U);
  EXPECT_THAT(walker_.attached, testing::ElementsAre(key(10)));
}

TEST_F(ScriptRuntimes, AnObjectThatFailedAndStillRunsIsReadAgainAtOnceAFewTimes) {
  attach(10);
  for (int reading = 1; reading <= 4; ++reading) {
    pass(kSecond / 2);
    walker_.requests.push_back({key(10), 1});
    send(10, 2);
    reader_.answer<ReadScripts>(
        ScriptsRead{{{}, reading == 4 ? code_named("knead") : ScriptCode{}}});
    EXPECT_EQ(std::exchange(walker_.forgotten, {}).size(), reading == 4 ? 0U : 2U);
  }
  EXPECT_EQ(name(10, 2), "knead");
}

TEST_F(ScriptRuntimes, AProcessWithMuchCodeKeepsOnlyWhatRuns) {
  attach(10);
  for (const std::uint64_t id : {1, 2}) {
    pass(kSecond);
    send(10, id);
    reader_.answer<ReadScripts>(ScriptsRead{{code_named(std::string(id == 1 ? 8 << 20 : 1, 'f'))}});
  }
  now_ += 20 * kSecond;
  close_window(10, 2);
  pass(kSecond);
  EXPECT_THAT(walker_.forgotten, testing::ElementsAre(1));
  EXPECT_EQ(name(10, 2), "f");
}

TEST_F(ScriptRuntimes, NamesOutlastAProcessUntilItsWindowsAreNamed) {
  attach(10);
  send(10, 1);
  reader_.answer<ReadScripts>(ScriptsRead{{code_named("knead")}});
  runtimes_.apply({now_ + kSecond, 10, 10, Exited{}});
  pass(2 * kSecond);
  EXPECT_EQ(name(10, 1), "knead");
  pass(10 * kSecond);
  EXPECT_FALSE(runtimes_.knows(process(10)));
  EXPECT_TRUE(walker_.attached.empty());
}

TEST_F(ScriptRuntimes, ARuntimeThatIsStartingIsTriedAgainButNotForEver) {
  meet(10);
  for (int tries = 0; !reader_.held.empty(); ++tries) {
    ASSERT_LT(tries, 100);
    EXPECT_EQ(runtimes_.why_native(process(10)), std::nullopt);
    reader_.answer<AttachRuntime>(RuntimeAttached{});
    pass(10 * kSecond);
  }
  EXPECT_EQ(runtimes_.why_native(process(10)), Bound::runtime_refused);
  EXPECT_THAT(health().features.front().reason, testing::HasSubstr("does not finish starting"));
}

TEST_F(ScriptRuntimes, ARuntimeThatIsTurnedOffIsNeverRead) {
  meet(10, Language::java);
  pass(kSecond);
  EXPECT_TRUE(reader_.held.empty());
}

TEST_F(ScriptRuntimes, AFloodOfProcessesCostsTwentyReadingsASecond) {
  for (std::uint32_t pid = 1; pid <= 1000; ++pid) meet(pid);
  const std::size_t burst = reader_.held.size();
  EXPECT_LT(burst, 500U);
  pass(kSecond);
  EXPECT_EQ(reader_.held.size(), burst + 20);
}

TEST_F(ScriptRuntimes, TheIdlestProcessOfAFullBucketMakesRoom) {
  std::vector<std::uint32_t> pids;
  for (std::uint32_t pid = 1; pids.size() <= SCRIPT_PROCESS_WAYS; ++pid) {
    if (SCRIPT_PROCESS_BUCKET(key(pid)) != 0) continue;
    pids.push_back(pid);
    attach(pid);
    pass(kSecond);
  }
  EXPECT_FALSE(walker_.attached.contains(key(pids.front())));
  EXPECT_TRUE(walker_.attached.contains(key(pids.back())));
}

TEST(ScriptCodes, InlinedFunctionsComeInnermostFirst) {
  ScriptCodes codes;
  const auto code = codes.intern({{{"feed"}, {"mill"}}, {{0, 3}, {1, 2, 1}}, {{4, 2}, {8, 0}}});
  EXPECT_TRUE(code->at(3).empty());
  ASSERT_EQ(code->at(7).size(), 2U);
  EXPECT_EQ(code->at(7)[0].function->name, "mill");
  EXPECT_EQ(code->at(7)[1].line, 3U);
  EXPECT_TRUE(code->at(8).empty());
}

TEST(ScriptCodes, WorkersShareOneCopy) {
  ScriptCodes codes;
  const auto first = codes.intern(code_named("knead"));
  const std::size_t bytes = codes.bytes();
  EXPECT_EQ(codes.intern(code_named("knead")), first);
  EXPECT_EQ(codes.bytes(), bytes);
}

RC_GTEST_PROP(ScriptCodes, WhateverAParserSendsIsRefusedOrSafeToRead, ()) {
  const auto small = rc::gen::inRange<std::uint32_t>(0, 4);
  ScriptCode code;
  code.functions.resize(*small, {"f"});
  for (std::uint32_t left = *small; left > 0; --left) code.places.push_back({*small, 1, *small});
  for (std::uint32_t left = *small; left > 0; --left) code.spans.push_back({*small, *small});
  ScriptCodes codes;
  const auto known = codes.intern(code);
  for (std::uint32_t position = 0; known && position < 5; ++position) {
    RC_ASSERT(known->at(position).size() <= code.places.size());
    for (const auto& line : known->at(position)) RC_ASSERT(line.function->name == "f");
  }
}

}  // namespace
}  // namespace kheat::user
