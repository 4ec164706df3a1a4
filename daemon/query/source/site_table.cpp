#include "daemon/query/source/site_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "daemon/model/bounds.h"
#include "daemon/model/frame_roles.h"
#include "daemon/model/kept_code_blob.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/origin.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

// The answer about this many fits in one message from the helper.
constexpr std::size_t kSitesPerJob = 10'000;
// No job starts after this. A query must not hold its lane for much longer.
constexpr Nanos kLocatingTime = 30 * kSecond;
constexpr std::size_t kMostImagesNoticed = 3;

using ImageSites = SiteTable::ImageSites;

std::int64_t weight_without_lines(const ImageSites& image) {
  std::int64_t weight = 0;
  for (const auto& [function, sites] : image.functions) {
    for (const auto& [offset, site] : sites) weight += site.frames.empty() ? site.running : 0;
  }
  return weight;
}

bool hurts(std::int64_t part, std::int64_t whole) {
  return part > 0 && static_cast<double>(part) >= kShareThatHurts * static_cast<double>(whole);
}

// The heaviest first.
template <typename Images>
auto ranked_by_missing_weight(Images& images) {
  std::vector<std::pair<std::int64_t, decltype(&*images.begin())>> ranked;
  ranked.reserve(images.size());
  for (auto& entry : images) ranked.emplace_back(weight_without_lines(entry.second), &entry);
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  return ranked;
}

// Moves sites that nobody has asked about into the job, and returns them in its order.
std::vector<SiteTable::Site*> fill_job(ImageSites& image, code::LocatingJob& job) {
  std::vector<SiteTable::Site*> taken;
  for (auto& [function, sites] : image.functions) {
    if (job.image.function.empty()) {
      job.image.function = function.name;
      job.image.offset = function.offset;
    }
    std::vector<std::uint64_t> offsets;
    for (auto& [offset, site] : sites) {
      if (taken.size() == kSitesPerJob || std::exchange(site.asked, true)) continue;
      offsets.push_back(offset);
      taken.push_back(&site);
    }
    if (offsets.empty()) continue;
    job.functions.push_back({function.name, function.offset, function.size, std::move(offsets)});
  }
  return taken;
}

// The answer may come from a parser that the file has subverted.
bool makes_sense(const code::Locations& found, std::size_t sites) {
  const auto is_sound = [&](const code::SourceFrame& frame) {
    return std::max(frame.name, frame.file) < found.texts.size();
  };
  return found.sites.size() == sites && std::ranges::all_of(found.sites, [&](const auto& frames) {
           return std::ranges::all_of(frames, is_sound);
         });
}

void take_locations(code::Locations found, const std::vector<SiteTable::Site*>& sites,
                    ImageSites& image) {
  if (!makes_sense(found, sites.size())) {
    image.problem = found.problem.empty() ? "its reader's answer makes no sense" : found.problem;
    image.fix = std::move(found.fix);
    return;
  }
  const auto base = static_cast<std::uint32_t>(image.texts.size());
  for (std::string& text : found.texts) image.texts.push_back(std::move(text));
  for (std::size_t i = 0; i < sites.size(); ++i) {
    sites[i]->frames = std::move(found.sites[i]);
    for (code::SourceFrame& frame : sites[i]->frames) {
      frame.name += base;
      frame.file += base;
    }
  }
}

// A BPF program's lines are kept with its code.
void look_up_in_btf(const Archive& archive, ImageSites& image) {
  image.problem = "no BTF line info was kept with its code";
  image.fix = "Compile it with -g.";
  for (auto& [function, sites] : image.functions) {
    const std::optional<std::string> blob =
        function.code != 0 ? archive.blob(function.code) : std::nullopt;
    const std::optional<code::KeptCode> kept = blob ? code::from_blob(*blob) : std::nullopt;
    if (!kept) continue;
    for (auto& [offset, site] : sites) {
      const auto after = std::ranges::upper_bound(kept->lines, offset - function.offset, {},
                                                  &code::KeptLine::offset);
      if (std::exchange(site.asked, true) || after == kept->lines.begin()) continue;
      site.frames = {
          {.file = static_cast<std::uint32_t>(image.texts.size()), .line = (after - 1)->line}};
      image.texts.push_back((after - 1)->file);
    }
  }
}

}  // namespace

std::optional<std::uint64_t> SiteTable::site_of(const Catalog& catalog, FrameId id,
                                                bool is_return) {
  const Frame& frame = catalog.frames[id];
  const Function& function = catalog.functions[frame.function];
  const Image& image = catalog.images[function.image];
  const bool has_source = image.kind == ImageKind::vmlinux || image.kind == ImageKind::module ||
                          image.kind == ImageKind::bpf ||
                          (image.kind == ImageKind::user && image.path.starts_with('/'));
  // In a user file, code without a symbol is still at a known place. A thunk that the kernel has
  // allocated has a name, and no place in the image.
  if (!has_source || frame.offset == kAnyOffset || (image.kernel && function.size == 0)) {
    return std::nullopt;
  }
  // The kernel plants the start of some functions on stacks, where no call precedes it.
  const bool is_planted = function.size != 0 && frame.offset == function.offset;
  return frame.offset - (is_return && !is_planted ? 1 : 0);
}

ImageSites& SiteTable::image_of(const Catalog& catalog, FunctionId function) {
  const Image& image = catalog.images[catalog.functions[function].image];
  return images_[{image.kind, image.name, image.build_id, image.path,
                  image.build_id.empty() ? host_ : ""}];
}

SiteTable::Sites& SiteTable::sites_of(const Catalog& catalog, FunctionId id) {
  const Function& function = catalog.functions[id];
  const bool is_bpf = catalog.images[function.image].kind == ImageKind::bpf;
  return image_of(catalog, id)
      .functions[{function.offset, function.size, function.name, is_bpf ? function.code : 0}];
}

void SiteTable::forget_weights() {
  for (auto& [key, image] : images_) {
    for (auto& [function, sites] : image.functions) {
      for (auto& [offset, site] : sites) site.running = 0;
    }
  }
}

void SiteTable::look_up(const QueryInput& input, const code::LocateFunction& locate,
                        std::int64_t whole) {
  if (!deadline_) deadline_ = mono_now() + kLocatingTime;
  const std::string kernel_release = origin_of(input.archive)["kernel"];
  for (const auto& [weight, entry] : ranked_by_missing_weight(images_)) {
    auto& [key, image] = *entry;
    if (key.kind == ImageKind::bpf) look_up_in_btf(input.archive, image);
    while (image.problem.empty()) {
      if (input.cancelled && input.cancelled()) throw Error("the request was cancelled");
      code::LocatingJob job{.image = {.kind = static_cast<std::uint8_t>(key.kind),
                                      .image = key.name,
                                      .build_id = key.build_id,
                                      .kernel_release = kernel_release,
                                      .path = key.path,
                                      .pids = {image.pids.rbegin(), image.pids.rend()},
                                      .sampled_by = image.first_seen},
                            .wants_fix = hurts(weight, whole)};
      const std::vector<Site*> sites = fill_job(image, job);
      if (sites.empty()) break;
      take_locations(mono_now() < *deadline_
                         ? locate(std::move(job))
                         : code::Locations{.problem = "reading debug information took over 30 s",
                                           .fix = "Narrow the question with a filter."},
                     sites, image);
    }
  }
}

void SiteTable::add_notices(std::int64_t whole, v1::Coverage& coverage) const {
  const auto share = [&](std::int64_t part) {
    return 100 * static_cast<double>(part) / static_cast<double>(whole);
  };
  std::size_t named = 0;
  std::int64_t rest = 0;
  for (const auto& [weight, entry] : ranked_by_missing_weight(images_)) {
    if (named == kMostImagesNoticed || !hurts(weight, whole)) {
      rest += weight;
      continue;
    }
    ++named;
    const auto& [key, image] = *entry;
    const std::string notice = fmt::format(
        "No source lines or inlined functions for {:.0f}% of this, in {}: {}. {}", share(weight),
        key.name, image.problem.empty() ? "its DWARF does not cover that code" : image.problem,
        image.fix);
    add_bound(coverage, "debug_information", "", valid_utf8(trim(notice)));
  }
  if (!hurts(rest, whole)) return;
  add_bound(coverage, "debug_information", "",
            fmt::format("No source lines or inlined functions for {:.0f}% of this, in lighter "
                        "files and modules. Choose one with --module to see what it needs.",
                        share(rest)));
}

bool is_called(const Catalog& catalog, StackId node) {
  const Function& function = catalog.functions[catalog.function_of(node)];
  const Image& image = catalog.images[function.image];
  if (image.kernel != catalog.images[catalog.image_of(catalog.stacks[node].caller)].kernel) {
    return false;
  }
  return image.kind != ImageKind::vmlinux || !handles_a_trap(function.name);
}

}  // namespace kheat
