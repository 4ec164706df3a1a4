// busy_recording FILE SEED   writes a minute's recording of a busy host with 64 CPUs
#include <cstdio>
#include <fstream>

#include "daemon/store/recording/writer.h"
#include "tests/unit/store/synthetic_host.h"

namespace kheat {
namespace {

void write_busy_minute(const char* path, unsigned seed) {
  SyntheticHost host({.cpus = 64,
                      .samples = 99,
                      .programs = 30,
                      .threads = 3000,
                      .functions = 1500,
                      .stacks = 5000},
                     seed);
  RecordingWriter writer({}, [](BlobId) { return std::nullopt; });
  // So that hosts overlap only in part.
  const WallTime start = WallTime(1'798'156'800s) + seed * kSecond;
  for (WallTime at = start; at < start + kMinute; at += kSecond) {
    writer.add(std::make_shared<const Window>(host.window(at)), {});
  }
  writer.end_block();
  std::ofstream(path, std::ios::binary) << writer.take() << writer.ending();
}

}  // namespace
}  // namespace kheat

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: busy_recording FILE SEED\n", stderr);
    return 2;
  }
  kheat::write_busy_minute(argv[1], std::stoul(argv[2]));
}
