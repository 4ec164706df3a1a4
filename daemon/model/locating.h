#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/model/listing.h"

// Places in one image to look up in its debug information, and the result. Plain values, which
// travel to the helper and back.
namespace kheat::code {

struct FunctionSites {
  std::string name;
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  std::vector<std::uint64_t> sites;  // offsets in the image, each inside an instruction
};

struct LocatingJob {
  ListingJob image;  // its `function` is any one that ran, to recognise a file without a build-id
  std::vector<FunctionSites> functions;
  bool wants_fix = false;  // finding a file's package is slow
};

// One function at a site. `name` and `file` are indexes into `Locations::texts`.
struct SourceFrame {
  std::uint32_t name = 0;        // only of an inlined function
  std::uint32_t first_line = 0;  // the same
  std::uint32_t file = 0;
  std::uint32_t line = 0;  // that runs, or that calls the next frame; 0 if unknown
};

struct Locations {
  std::vector<std::string> texts;
  // For each site of the job: the function that holds it, and then those inlined there, outermost
  // first. Empty for a site that is not covered. There are no sites if nothing could be read.
  std::vector<std::vector<SourceFrame>> sites;
  std::string problem;  // why nothing could be read, as a clause
  std::string fix;
};

using LocateFunction = std::function<Locations(LocatingJob)>;

}  // namespace kheat::code
