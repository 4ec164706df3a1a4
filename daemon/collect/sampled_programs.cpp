#include "daemon/collect/sampled_programs.h"

#include <set>
#include <string_view>
#include <vector>

#include "daemon/kernel/bpf/bpf_details.h"

namespace kheat {
namespace {

// The collector must not wait long. The rest have their turn in later windows, or when asked about.
constexpr std::size_t kMostProgramsPerWindow = 32;
constexpr std::size_t kMostDescriptorsPerWindow = 4000;

}  // namespace

void describe_sampled_programs(const Catalog& catalog, KernelInventory& inventory) {
  std::set<std::string_view> sampled;
  for (const Image& image : catalog.images) {
    if (image.kind == ImageKind::bpf || image.kind == ImageKind::trampoline) {
      sampled.insert(image.name);
    }
  }
  if (sampled.empty()) return;

  std::vector<LoadedImage*> entries;
  std::vector<LoadedImage> described;
  inventory.revise([&](LoadedImage& image) {
    if (image.kind == ImageKind::module || image.details.contains("type") ||
        !sampled.contains(image.name) || entries.size() == kMostProgramsPerWindow) {
      return;
    }
    entries.push_back(&image);
    described.push_back(image);
    described.back().details["type"] = "unknown";
  });
  if (entries.empty()) return;

  // Queries wait for the inventory's lock, so the kernel is asked without it. Only this thread
  // changes the entries, so they come again in the same order.
  describe_bpf_code(described, kMostDescriptorsPerWindow);
  std::size_t next = 0;
  inventory.revise([&](LoadedImage& image) {
    if (next < entries.size() && &image == entries[next]) image = std::move(described[next++]);
  });
}

}  // namespace kheat
