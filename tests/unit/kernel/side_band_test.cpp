#include "daemon/kernel/perf/side_band.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <deque>

#include "daemon/kernel/cpus.h"
#include "daemon/kernel/sampling/table_sizes.h"

namespace kheat {
namespace {

// A kernel that reports generated code on one CPU, into a ring that drops what does not fit.
class ReportingKernel : public PerfCalls {
 public:
  ~ReportingKernel() override { ::munmap(page_, kPage + bytes_); }

  int open(const perf_event_attr& attributes, unsigned /*cpu*/) override {
    const int fd = ::memfd_create("ring", MFD_CLOEXEC);
    if (::ftruncate(fd, static_cast<off_t>(kPage + 2 * bytes_)) != 0) return -errno;
    if (attributes.ksymbol != 0 && page_ == nullptr) {
      page_ = static_cast<perf_event_mmap_page*>(
          ::mmap(nullptr, kPage + bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
      page_->data_offset = kPage;
    }
    return fd;
  }

  // The reader is held up just after it has looked at the clock.
  MonoTime now() override {
    const MonoTime seen = ++clock_;
    if (!during_stalls.empty()) {
      report(during_stalls.front());
      during_stalls.pop_front();
    }
    return seen;
  }

  void report(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      const Record record{.time = ++clock_};
      if (page_->data_head - page_->data_tail + sizeof(record) >= bytes_) {
        dropped.push_back(record.time);
        continue;
      }
      std::memcpy(reinterpret_cast<char*>(page_) + kPage + page_->data_head % bytes_, &record,
                  sizeof(record));
      page_->data_head += sizeof(record);
      ++written;
    }
  }

  std::size_t ringful() const { return bytes_ / sizeof(Record); }

  std::deque<std::size_t> during_stalls;  // how many records come in each
  std::vector<MonoTime> dropped;
  std::size_t written = 0;

 private:
  static constexpr std::size_t kPage = 4096;

  // Its size divides the ring's, so none wraps around.
  struct Record {
    perf_event_header header{PERF_RECORD_KSYMBOL, 0, sizeof(Record)};
    std::array<char, 1008> fields{};
    MonoTime time{};
  };

  const std::size_t bytes_ = side_band_sizes(static_cast<unsigned>(online_cpus("").size())).code;
  perf_event_mmap_page* page_ = nullptr;
  MonoTime clock_{};
};

TEST(SideBand, RingThatFillsWhileTheReaderIsHeldUpComesWholeWithItsLoss) {
  ReportingKernel kernel;
  SideBand side_band(kernel);
  kernel.during_stalls = {2 * kernel.ringful()};

  const SideBandBatch batch = side_band.drain();
  EXPECT_EQ(batch.code.size(), kernel.written);
  EXPECT_LT(batch.code_lost_since.value_or(kernel.dropped.front()), kernel.dropped.front());
  EXPECT_FALSE(batch.processes_lost_since);

  const SideBandBatch next = side_band.drain();
  EXPECT_TRUE(next.code.empty());
  EXPECT_FALSE(next.code_lost_since);
}

// Otherwise a load whose unload was dropped would lend its name to the next tenant.
RC_GTEST_PROP(SideBand, RecordOlderThanADroppedOneComesNoLaterThanTheNewsOfTheLoss, ()) {
  ReportingKernel kernel;
  SideBand side_band(kernel);
  const auto burst = rc::gen::element<std::size_t>(0, 3, kernel.ringful() + 5);
  kernel.during_stalls = *rc::gen::container<std::deque<std::size_t>>(8, burst);

  std::size_t received = 0;
  for (int round = 0; round < 10; ++round) {
    if (round < 4) kernel.report(*burst);
    const std::size_t dropped_before = kernel.dropped.size();
    const SideBandBatch batch = side_band.drain();
    received += batch.code.size();
    if (batch.code_lost_since) continue;
    RC_ASSERT(kernel.dropped.size() == dropped_before);
    if (!batch.code.empty() && !kernel.dropped.empty()) {
      RC_ASSERT(batch.code.front().time > kernel.dropped.back());
    }
  }
  RC_ASSERT(received == kernel.written);
}

}  // namespace
}  // namespace kheat
