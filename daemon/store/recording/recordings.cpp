#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/model/time_ranges.h"
#include "daemon/store/event_list.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/timeline.h"
#include "daemon/store/recording/recording_file.h"
#include "daemon/store/rollup/tiers.h"
#include "daemon/store/store.h"

namespace kheat {
namespace {

constexpr std::string_view kUnknownHost = "unknown";

// "db1" and "db1.example.com" are one machine.
bool may_be_one_host(const std::string& a, const std::string& b) {
  const std::string first = lower_case(a) + '.';
  const std::string second = lower_case(b) + '.';
  return a == kUnknownHost || b == kUnknownHost || first.starts_with(second) ||
         second.starts_with(first);
}

// Recordings as one archive. It holds only where each block is, and never changes once made.
class Recordings final : public Archive {
 public:
  using Files = std::vector<std::shared_ptr<const RecordingFile>>;

  Recordings(Files files, bool salvage) : salvage_(salvage), files_(std::move(files)) {
    for (const auto& file : files_) list(*file);
    std::stable_sort(windows_.begin(), windows_.end(), [](const Located& a, const Located& b) {
      return a.span().from < b.span().from;
    });
    find_overlap();
    read_inventory();
    inventory_.origin.try_emplace("host", kUnknownHost);
    for (const auto& file : files_) {
      note_damage(*file);
      if (files_.size() > 1) parts_.push_back(std::make_unique<Recordings>(Files{file}, salvage));
    }
    find_second_host();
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
        "read one at a time, or compare them with kheat diff");
  }

  // A pid, a CPU or a share of the time means nothing across machines.
  void find_second_host() {
    std::map<std::string, std::size_t> first_files;  // by host
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const std::string& host = parts_[i]->inventory_.origin.at("host");
      for (const auto& [other_host, other] : first_files) {
        if (may_be_one_host(host, other_host)) continue;
        refusal_ = Error(
            fmt::format("cannot read {} and {} together", files_[other]->path(), files_[i]->path()),
            fmt::format("they are from different machines, {} and {}", parts_[other]->machine(),
                        parts_[i]->machine()),
            "read one at a time, or compare them with kheat diff --before FILE --after FILE");
        return;
      }
      first_files.emplace(host, i);
    }
  }

  // "db1 (Linux 6.1.0)".
  std::string machine() const {
    const std::string& host = inventory_.origin.at("host");
    const auto kernel = inventory_.origin.find("kernel");
    return printable(kernel == inventory_.origin.end()
                         ? host
                         : fmt::format("{} (Linux {})", host, kernel->second));
  }

  void read_inventory() {
    if (files_.empty()) return;
    const RecordingFile& newest = windows_.empty() ? *files_.back() : *windows_.back().file;
    const auto last = std::find_if(newest.blocks().rbegin(), newest.blocks().rend(),
                                   [](const RecordingFile::BlockPosition& position) {
                                     return position.header.kind == BlockKind::inventory;
                                   });
    if (last != newest.blocks().rend()) inventory_ = decode({&newest, &*last}, decode_inventory);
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
  Files files_;
  std::vector<std::unique_ptr<Recordings>> parts_;
  std::optional<Error> refusal_;  // why the files cannot be read as one
  std::vector<Located> windows_;
  std::vector<Located> events_;
  std::unordered_map<BlobId, Located> blobs_;
  Inventory inventory_;
  std::vector<Event> damage_;
};

}  // namespace

std::unique_ptr<Archive> open_recordings(const std::vector<std::string>& paths, bool salvage) {
  std::vector<RecordingSource> sources;
  sources.reserve(paths.size());
  for (const std::string& path : paths) sources.push_back({path});
  return open_recording_files(std::move(sources), salvage);
}

std::unique_ptr<Archive> open_recording_files(std::vector<RecordingSource> sources, bool salvage) {
  Recordings::Files files;
  for (auto& [path, opened] : sources) {
    const auto& file =
        files.emplace_back(std::make_shared<const RecordingFile>(path, salvage, std::move(opened)));
    if (const auto& damage = file->damage()) {
      log::warning("read only the whole blocks of {}: {}", path, *damage);
    }
  }
  return std::make_unique<Recordings>(std::move(files), salvage);
}

}  // namespace kheat
