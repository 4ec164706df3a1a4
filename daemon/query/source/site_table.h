#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/model/locating.h"
#include "daemon/query/engine/query_input.h"

namespace kheat {

namespace v1 {
class Coverage;
}

// The places in native code that one query has met, and what debug information says of them. Its
// keys outlast catalogs, so each site is looked up once. One thread.
class SiteTable {
 public:
  struct Site {
    std::int64_t running = 0;  // the weight of the rows that end here
    bool asked = false;
    std::vector<code::SourceFrame> frames;  // as in Locations; their texts are the image's
  };

  struct FunctionKey {
    std::uint64_t offset = 0;
    std::uint32_t size = 0;
    std::string name;
    BlobId code = 0;  // only of a BPF program, whose lines are in it

    auto operator<=>(const FunctionKey&) const = default;
  };
  using Sites = std::map<std::uint64_t, Site>;

  struct ImageSites {
    std::map<FunctionKey, Sites> functions;
    std::vector<std::string> texts;
    std::set<std::uint32_t> pids;           // a few of those that ran it
    WallTime first_seen = WallTime::max();  // the end of the first window that has it
    std::string problem, fix;
  };

  // Where to look a frame up. Nothing if it is no native code, or history has dropped its offset.
  static std::optional<std::uint64_t> site_of(const Catalog& catalog, FrameId frame,
                                              bool is_return);

  // An image without a build id may be another build on each host.
  void enter_host(const std::string& name) { host_ = name; }

  // These two add what is new. The function must be one of a frame that has a site.
  ImageSites& image_of(const Catalog& catalog, FunctionId function);
  Sites& sites_of(const Catalog& catalog, FunctionId function);

  void forget_weights();

  // Looks up the sites that are new, those of the heaviest image first. `whole` is the weight of
  // all rows.
  void look_up(const QueryInput& input, const code::LocateFunction& locate, std::int64_t whole);

  // Says which images lack debug information, and what to install.
  void add_notices(std::int64_t whole, v1::Coverage& coverage) const;

 private:
  struct ImageKey {
    ImageKind kind = ImageKind::unknown;
    std::string name, build_id, path;
    std::string host;  // only without a build id

    auto operator<=>(const ImageKey&) const = default;
  };

  std::map<ImageKey, ImageSites> images_;
  std::string host_;
  std::optional<MonoTime> deadline_;
};

// Whether the frame above this node holds a return address, and not an interrupted instruction.
bool is_called(const Catalog& catalog, StackId node);

}  // namespace kheat
