#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "daemon/base/host.h"
#include "daemon/export/store_profile.h"

namespace kheat {

// What the rows of a profile do not say.
struct OtlpHeader {
  Host host;
  TimeRange range;
  std::uint32_t frequency = 0;
};

struct OtlpBody {
  std::string gzipped;
  std::size_t plain_bytes = 0;
};

// The body of a request to an OTLP receiver, in the schema of kheat/v1/otlp.proto. It has a profile
// of CPU time for the host and one for each container. The same input gives the same bytes.
OtlpBody encode_otlp(StoreProfile& profile, const OtlpHeader& header);

}  // namespace kheat
