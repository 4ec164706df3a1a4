#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "daemon/model/locating.h"
#include "daemon/query/engine/query_input.h"
#include "daemon/query/source/site_table.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// Whether a request is answered from debug information. `by` is as in TopRequest.
bool needs_source(const v1::Filter& filter, std::string_view by);

// One query's view of an archive, in which native frames have their lines, and each inlined
// function is a frame of its own. So views need no code for either, and nothing is stored for them.
//
// Each scan() reads the range twice. The first pass finds the places on the stacks that match the
// filter, and has the new ones looked up. The second gives each window a catalog of its own, with
// those frames expanded. All of that is held by the query, and counts against its memory. Unlike
// other archives, it is for one thread.
class SourceArchive final : public Archive {
 public:
  // The input's archive must outlive it. Without needs_source(), or without `locate`, it changes
  // nothing.
  SourceArchive(const QueryInput& input, const v1::Filter& filter, std::string_view by,
                code::LocateFunction locate);

  // What the view is to run over.
  QueryInput input() const;

  // After the view: says what had no debug information, and how to get it.
  void add_notices(v1::Coverage& coverage) const;

  std::optional<TimeRange> extent() const override { return stored_.archive.extent(); }
  Resolution resolution(TimeRange range) const override {
    return stored_.archive.resolution(range);
  }
  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override;
  std::vector<Event> events(TimeRange range) const override {
    return stored_.archive.events(range);
  }
  std::optional<std::string> blob(BlobId id) const override { return stored_.archive.blob(id); }
  std::optional<Bound> cut_short_by(TimeRange range) const override {
    return stored_.archive.cut_short_by(range);
  }
  WallTime stamp_for(WallTime clock) const override { return stored_.archive.stamp_for(clock); }
  std::vector<LoadedImage> loaded_images() const override {
    return stored_.archive.loaded_images();
  }
  std::map<std::string, std::string> origin() const override { return stored_.archive.origin(); }
  const Archive* recording(std::size_t number) const override {
    return stored_.archive.recording(number);
  }
  std::vector<HostArchive> hosts() const override;

 private:
  class SiteFinder;

  // What the scans have met. The archives of several hosts share it.
  struct Met {
    SiteTable sites;
    // The weight of the matching rows, and of those that history has kept without their offset.
    std::int64_t whole = 0;
    std::int64_t unplaced = 0;
  };

  QueryInput stored_;
  v1::Filter filter_;
  code::LocateFunction locate_;
  std::shared_ptr<Met> met_ = std::make_shared<Met>();
  std::vector<std::unique_ptr<SourceArchive>> hosts_;
  bool is_part_ = false;          // it is in another's hosts_
  mutable bool weighed_ = false;  // a part adds its weights only once
};

// Returns `view(input)`, over a SourceArchive and with its notices.
template <typename View>
auto view_with_source(const QueryInput& input, const v1::Filter& filter, std::string_view by,
                      const code::LocateFunction& locate, const View& view) {
  const SourceArchive source(input, filter, by, locate);
  auto answer = view(source.input());
  if constexpr (requires { answer.mutable_coverage(); }) {
    source.add_notices(*answer.mutable_coverage());
  } else {
    source.add_notices(answer);
  }
  return answer;
}

}  // namespace kheat
