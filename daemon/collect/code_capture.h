#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/health.h"
#include "daemon/model/window.h"

namespace kheat {

class KernelFeeds;
struct KernelUnit;

// Copies the machine code of the kernel functions that were running, while they are still loaded.
// It remembers only each one's hash; the bytes go to the store. Once a function is known it costs a
// lookup per row, and one read now and then to notice patches. Collector thread only.
class CodeCapture {
 public:
  CodeCapture();
  ~CodeCapture();

  // Before naming. Adds to `blobs` the code that is new, has changed, or was last sent minutes ago.
  // It may bring the code map up to now.
  void keep(const RawWindow& window, KernelFeeds& feeds, std::vector<Blob>& blobs);

  // The function at this offset of the unit. 0 if it was not kept.
  BlobId code_of(const KernelUnit& unit, std::uint32_t offset) const;

  void report(Health& health) const;

 private:
  class Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace kheat
