#include "daemon/process/sandbox/sandbox.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"

namespace kheat {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Sandbox, AParserHasOnlyItsInputs) {
  const UniqueFd given = memory_file();
  const UniqueFd withheld = memory_file();
  const UniqueFd output = run_in_sandbox({given.get()}, [&](int to) {
    const std::array outcomes{
        ::lseek(given.get(), 0, SEEK_END) == 0, ::lseek(withheld.get(), 0, SEEK_END) == 0,
        ::open("/dev/null", O_RDONLY) >= 0, ::socket(AF_UNIX, SOCK_STREAM, 0) >= 0};
    for (const bool worked : outcomes) write_all(to, worked ? "y" : "n");
  });
  EXPECT_EQ(read_whole(output.get(), 100), "ynnn");
}

TEST(Sandbox, AParserHasNoPrivilege) {
  const auto describe_self = [](int to) { write_all(to, read_file("/proc/self/status").value()); };
  const UniqueFd output = run_in_sandbox({}, describe_self, {.may_connect = true});
  const std::string status = read_whole(output.get(), 1U << 16U);
  EXPECT_THAT(status, HasSubstr("CapPrm:\t0000000000000000"));
  EXPECT_THAT(status, HasSubstr("NoNewPrivs:\t1"));
  EXPECT_THAT(status, testing::Not(HasSubstr("Uid:\t0\t")));
}

TEST(Sandbox, AParserIsStoppedAtItsLimits) {
  const auto spin = [](int /*to*/) {
    for (const MonoTime end = mono_now() + kMinute; mono_now() < end;) {
    }
  };
  EXPECT_THAT([&] { run_in_sandbox({}, spin, {.time = kSecond}); },
              ThrowsMessage<OverLimit>(HasSubstr("too long")));
  const auto babble = [](int to) { write_all(to, std::string(10000, 'x')); };
  EXPECT_THAT([&] { run_in_sandbox({}, babble, {.output = 1000}); },
              ThrowsMessage<OverLimit>(HasSubstr("limit")));
}

// The sanitizers reserve more memory than any limit, and catch SIGBUS themselves.
#ifndef KHEAT_SANITIZED
TEST(Sandbox, AHugeFileCostsOnlyItsParser) {
  const auto hoard = [](int to) { write_all(to, std::string(std::size_t{2} << 30U, 'x')); };
  EXPECT_THAT([&] { run_in_sandbox({}, hoard); },
              ThrowsMessage<OverLimit>(HasSubstr("more memory")));
}

TEST(Sandbox, AFileThatShrinksCostsOnlyItsParser) {
  const UniqueFd file = memory_file();
  write_all(file.get(), std::string(10000, 'x'));
  const auto shrink_and_read = [&](int to) {
    const MappedBytes mapped(file.get());
    if (::ftruncate(file.get(), 0) == 0) write_all(to, std::string(mapped.bytes()));
  };
  EXPECT_THAT([&] { run_in_sandbox({file.get()}, shrink_and_read); },
              ThrowsMessage<Error>(HasSubstr("shrank")));
}
#endif

}  // namespace
}  // namespace kheat
