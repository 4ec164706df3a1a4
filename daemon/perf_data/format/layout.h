#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "common/error.h"

// The numbers of perf.data that linux/perf_event.h lacks: those of perf's own records, and those
// newer than the oldest headers that kheat builds with.
namespace kheat::perf {

enum RecordType : std::uint32_t {
  kDeferredChainRecord = 22,
  kFirstToolRecord = 64,  // from here on perf wrote them, and they carry no time
  kAttributeRecord = 64,
  kEventTypeRecord = 65,
  kTracingDataRecord = 66,
  kBuildIdRecord = 67,
  kIdIndexRecord = 69,
  kAuxTraceRecord = 71,
  kThreadMapRecord = 73,
  kEventUpdateRecord = 78,
  kFeatureRecord = 80,
  kCompressedRecord = 81,
  kAlignedCompressedRecord = 83,
};

enum Feature : std::uint64_t {
  kBuildIdFeature = 2,
  kHostNameFeature = 3,
  kReleaseFeature = 4,
  kVersionFeature = 5,
  kArchitectureFeature = 6,
  kCpuModelFeature = 8,
  kCommandFeature = 11,
  kEventNamesFeature = 12,
  kStatFeature = 19,
  kDirectoryFeature = 24,
  kClockFeature = 29,
};

inline constexpr std::uint64_t kReadsLostCount = 1U << 4U;      // in read_format
inline constexpr std::uint64_t kHasBranchCounters = 1U << 19U;  // in branch_sample_type
inline constexpr std::uint16_t kHasBuildIdSize = 1U << 15U;     // in a build-id's misc
inline constexpr std::uint64_t kDeferredUserContext = -640ULL;  // in a call chain
inline constexpr std::uint32_t kNoTask = UINT32_MAX;            // as a pid or tid
inline constexpr std::uint32_t kNoCpu = UINT32_MAX;
inline constexpr std::size_t kLongestRecordedBuildId = 20;

// The bytes are not what the format allows. Its cause says how, and PerfFile adds which file.
class Malformed : public Error {
 public:
  explicit Malformed(std::string cause) : Error("cannot read perf data", std::move(cause)) {}
};

struct Record {
  std::uint32_t type = 0;
  std::uint16_t misc = 0;
  std::string_view body;
  // On the recording's clock. 0 for a record in which perf describes what was there before it.
  std::int64_t time = 0;

  std::uint16_t mode() const { return misc & PERF_RECORD_MISC_CPUMODE_MASK; }
};

}  // namespace kheat::perf
