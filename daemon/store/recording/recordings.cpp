#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "daemon/base/log.h"
#include "daemon/model/host_set.h"
#include "daemon/model/time_ranges.h"
#include "daemon/store/event_list.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/timeline.h"
#include "daemon/store/recording/host_identity.h"
#include "daemon/store/recording/recording_file.h"
#include "daemon/store/rollup/tiers.h"
#include "daemon/store/store.h"

namespace kheat {
namespace {

// One host's recordings. It holds only where each block is, and never changes once made.
class Recordings final : public Archive {
 public:
  // `host` takes the place of the name in the file, unless it is empty.
  Recordings(std::shared_ptr<const RecordingFile> file, const std::string& host, bool salvage)
      : salvage_(salvage), files_{std::move(file)} {
    list(*files_.front());
    read_inventory();
    if (!host.empty()) inventory_.origin["host"] = host;
    inventory_.origin.try_emplace("host", kUnknownHost);
    note_damage(*files_.front());
  }

  // Each part is one file.
  explicit Recordings(std::vector<std::shared_ptr<const Recordings>> parts)
      : salvage_(parts.front()->salvage_), parts_(std::move(parts)) {
    for (const auto& part : parts_) list(*files_.emplace_back(part->files_.front()));
    std::stable_sort(windows_.begin(), windows_.end(), [](const Located& a, const Located& b) {
      return a.span().from < b.span().from;
    });
    find_overlap();
    for (const auto& part : parts_) {
      const RecordingFile& file = *part->files_.front();
      if (windows_.empty() || windows_.back().file == &file) inventory_ = part->inventory_;
      note_damage(file);
    }
  }

  // Whether its one file starts with the samples of only some processes.
  bool starts_scoped() const {
    if (windows_.empty()) return false;
    try {
      const std::vector<Window> first =
          decode_windows(windows_.front().file->read(*windows_.front().position),
                         {windows_.front().span(), false});
      return !first.empty() && first.front().scoped;
    } catch (const DamagedBlock&) {
      return false;  // the query that reads it reports that
    }
  }

  std::optional<TimeRange> extent() const override {
    if (windows_.empty()) return std::nullopt;
    return TimeRange{windows_.front().span().from, windows_.back().span().to};
  }

  Resolution resolution(TimeRange range) const override {
    BlockKind coarsest = BlockKind::seconds;
    for (const Located& block : touching(range)) {
      coarsest = std::max(coarsest, block.position->header.kind);
    }
    if (coarsest == BlockKind::seconds) return {.window = inventory_.window};
    return kTiers.at(tier_number(coarsest)).resolution;
  }

  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override {
    const auto windows_in = [&](const OpenBlock& open) {
      return decode_windows(open, {range, needs.samples});
    };
    for (const Located& block : touching(range)) {
      for (Window& window : decode(block, windows_in)) {
        if (!visit(std::make_shared<const Window>(std::move(window)))) return;
      }
    }
  }

  std::vector<Event> events(TimeRange range) const override {
    EventList list(range);
    list.add_older(damage_);
    for (auto block = events_.rbegin(); block != events_.rend(); ++block) {
      if (overlap(block->span(), range) && !list.add_older(decode(*block, decode_events))) break;
    }
    return list.finish();
  }

  std::optional<std::string> blob(BlobId id) const override {
    const auto found = blobs_.find(id);
    if (found == blobs_.end()) return std::nullopt;
    return decode(found->second,
                  [](const OpenBlock& open) { return std::optional(decode_blob(open)); });
  }

  std::vector<LoadedImage> loaded_images() const override { return inventory_.loaded; }
  std::map<std::string, std::string> origin() const override { return inventory_.origin; }

  const Archive* recording(std::size_t number) const override {
    if (number >= files_.size()) return nullptr;
    return parts_.empty() ? this : parts_[number].get();
  }

 private:
  struct Located {
    const RecordingFile* file;
    const RecordingFile::BlockPosition* position;

    TimeRange span() const { return position->header.span; }
  };

  // Kinds of block that a later release adds are passed over.
  void list(const RecordingFile& file) {
    for (const RecordingFile::BlockPosition& position : file.blocks()) {
      const Located block{&file, &position};
      const BlockKind kind = position.header.kind;
      if (holds_windows(kind)) windows_.push_back(block);
      if (kind == BlockKind::events) events_.push_back(block);
      if (kind == BlockKind::blob) blobs_.emplace(position.header.key, block);
    }
  }

  // Files that overlap can still be compared, so they are refused only when read as one.
  void find_overlap() {
    const auto first = std::adjacent_find(
        windows_.begin(), windows_.end(),
        [](const Located& a, const Located& b) { return a.span().to > b.span().from; });
    if (first == windows_.end()) return;
    const Located& second = *std::next(first);
    refusal_ = Error(
        fmt::format("cannot read {} and {} together", first->file->path(), second.file->path()),
        fmt::format("both cover {}, which would count twice", format_rfc3339(second.span().from)),
        "read one at a time, or compare them with kheat diff; if they are of two machines, name "
        "those: --file NAME=FILE");
  }

  void read_inventory() {
    const RecordingFile& file = *files_.front();
    const auto last = std::find_if(file.blocks().rbegin(), file.blocks().rend(),
                                   [](const RecordingFile::BlockPosition& position) {
                                     return position.header.kind == BlockKind::inventory;
                                   });
    if (last != file.blocks().rend()) inventory_ = decode({&file, &*last}, decode_inventory);
  }

  void note_damage(const RecordingFile& file) {
    if (!file.damage()) return;
    damage_.push_back({.time = extent().value_or(TimeRange{}).from,
                       .name = "salvaged recording",
                       .details = {{"reason", *file.damage()}}});
    for (const TimeRange hole : file.holes()) {
      damage_.push_back(gap_event(hole, "a block of the recording is damaged"));
    }
  }

  std::span<const Located> touching(TimeRange range) const {
    if (refusal_) throw Error(*refusal_);
    const auto first =
        std::partition_point(windows_.begin(), windows_.end(),
                             [&](const Located& b) { return b.span().to <= range.from; });
    return {first, std::partition_point(first, windows_.end(), [&](const Located& b) {
              return b.span().from < range.to;
            })};
  }

  template <typename Decode>
  std::invoke_result_t<Decode, OpenBlock> decode(const Located& block, Decode content_of) const {
    try {
      return content_of(block.file->read(*block.position));
    } catch (const DamagedBlock& damage) {
      if (!salvage_) throw block.file->damage_error(*block.position, damage);
      return {};
    }
  }

  bool salvage_;
  std::vector<std::shared_ptr<const RecordingFile>> files_;
  std::vector<std::shared_ptr<const Recordings>> parts_;
  std::optional<Error> refusal_;  // why the files cannot be read as one
  std::vector<Located> windows_;
  std::vector<Located> events_;
  std::unordered_map<BlobId, Located> blobs_;
  Inventory inventory_;
  std::vector<Event> damage_;
};

using RecordingParts = std::vector<std::shared_ptr<const Recordings>>;

// Recordings of several hosts.
class RecordedHosts final : public HostSet {
 public:
  RecordedHosts(std::vector<HostArchive> hosts, RecordingParts of_hosts, RecordingParts files)
      : HostSet(std::move(hosts)), of_hosts_(std::move(of_hosts)), files_(std::move(files)) {}

  const Archive* recording(std::size_t number) const override {
    return number < files_.size() ? files_[number].get() : nullptr;
  }

 private:
  RecordingParts of_hosts_;  // what hosts() points to
  RecordingParts files_;
};

std::unique_ptr<Archive> join_recordings(RecordingParts files,
                                         const std::vector<RecordedHost>& origins) {
  const std::vector<HostGroup> groups = group_by_host(origins);
  if (groups.size() == 1) return std::make_unique<Recordings>(std::move(files));
  std::vector<HostArchive> hosts;
  RecordingParts of_hosts;
  for (const HostGroup& group : groups) {
    RecordingParts own;
    for (const std::size_t number : group.recordings) own.push_back(files[number]);
    of_hosts.push_back(own.size() == 1 ? own.front() : std::make_shared<const Recordings>(own));
    hosts.push_back({group.name, of_hosts.back().get()});
  }
  return std::make_unique<RecordedHosts>(std::move(hosts), std::move(of_hosts), std::move(files));
}

}  // namespace

std::unique_ptr<Archive> open_recordings(const std::vector<std::string>& paths, bool salvage) {
  std::vector<RecordingSource> sources;
  sources.reserve(paths.size());
  for (const std::string& path : paths) sources.push_back({path});
  return open_recording_files(std::move(sources), salvage);
}

std::unique_ptr<Archive> open_recording_files(std::vector<RecordingSource> sources, bool salvage) {
  RecordingParts files;
  std::vector<RecordedHost> origins;
  for (auto& [path, opened, host] : sources) {
    const auto file = std::make_shared<const RecordingFile>(path, salvage, std::move(opened));
    if (const auto& damage = file->damage()) {
      log::warning("read only the whole blocks of {}: {}", path, *damage);
    }
    auto alone = std::make_unique<Recordings>(file, host, salvage);
    if (sources.size() == 1) return alone;
    origins.push_back({path, host, alone->origin(), alone->extent(), alone->starts_scoped()});
    files.push_back(std::move(alone));
  }
  return join_recordings(std::move(files), origins);
}

}  // namespace kheat
