#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <utility>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/catalog_builder.h"

namespace kheat::user {

class Runtimes;

// Turns the script frames of user stacks into the frames of one window's catalog. FrameNamer owns
// it. A frame that the window has had before costs one hash lookup.
class ScriptFrames {
 public:
  struct Named {
    // Leaf first. There are several where functions are inlined.
    boost::container::small_vector<FrameId, 2> frames;
    bool has_name = true;
  };

  // The reference lasts until the next call.
  const Named& name(const Runtimes& runtimes, const ProcessKey& process, std::uint64_t word,
                    CatalogBuilder& catalog);

  // Forgets the catalog's ids.
  void window_done() { named_.clear(); }

 private:
  boost::unordered_flat_map<std::pair<std::uint32_t, std::uint64_t>, Named> named_;  // by pid
};

}  // namespace kheat::user
