#include "daemon/collect/naming/kernel_frames.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>
#include <vector>

#include "daemon/collect/code_capture.h"
#include "daemon/model/frame_roles.h"
#include "daemon/model/owner.h"
#include "daemon/symbols/kernel/unreported_code.h"

namespace kheat {
namespace {

constexpr std::size_t kMostBootFrames = 3;
// The kernel has no name for the thunks that it allocates. Its built-in ones are called this, with
// the register added.
constexpr std::string_view kAllocatedThunk = "__x86_indirect_its_thunk";

}  // namespace

struct KernelFrames::Cache {
  // The key is the region, and the address times 2, plus 1 for a return address.
  boost::unordered_flat_map<std::pair<const CodeRegion*, std::uint64_t>, Named> frames;
  // The core kernel never changes, so its frames need only half of that key, from its start.
  boost::unordered_flat_map<std::uint32_t, Named> core_frames;
  boost::unordered_flat_map<const KernelUnit*, ImageId> images;
  boost::unordered_flat_map<const KernelUnit*, LabelId> owners;
  boost::unordered_flat_map<FrameId, FrameId> named_by_caller;
  boost::unordered_flat_map<std::uint64_t, bool> roots;
  std::vector<Named> leaf_first;
};

KernelFrames::KernelFrames(const KernelNames& code, CatalogBuilder& catalog,
                           const CodeCapture* capture)
    : code_(code), catalog_(catalog), capture_(capture), cache_(std::make_unique<Cache>()) {}

KernelFrames::~KernelFrames() = default;

ImageId KernelFrames::image_of(const KernelUnit& unit) {
  ImageId& image = cache_->images[&unit];
  if (image == kNone) image = catalog_.image(unit.image);
  return image;
}

ImageId KernelFrames::vmlinux() {
  const CodeRegion* core = code_.core();
  return core != nullptr ? image_of(*core->unit) : catalog_.unknown_image(true);
}

bool KernelFrames::is_whole(const RawStack& stack) const {
  const CodeRegion* core = code_.core();
  if (stack.kernel.empty() || core == nullptr) return true;
  const auto in_core = [&](std::uint64_t at) { return at >= core->start && at < core->end; };
  const std::uint64_t outermost = stack.kernel.back();
  if (!in_core(outermost)) {
    // The boot CPU's idle stack may start in init text, which is freed.
    const auto outer = stack.kernel.last(std::min(stack.kernel.size(), kMostBootFrames + 1));
    const auto kept = std::find_if(outer.rbegin(), outer.rend(), in_core);
    if (kept == outer.rend()) return false;
    const auto function = core->unit->symbols.find(core->offset_of(*kept - 1));
    return function && function->name == "rest_init";
  }
  const auto [root, is_new] = cache_->roots.try_emplace(outermost, false);
  if (is_new) {
    const auto function = core->unit->symbols.find(core->offset_of(outermost));
    root->second = function && starts_a_kernel_stack(function->name);
  }
  return root->second;
}

LabelId KernelFrames::owner_label(const KernelUnit& unit, const Function& function) {
  if (unit.image.kind == ImageKind::vmlinux) {
    if (function.name.empty()) return kNone;
    return catalog_.label(
        code_.owners().of_core_function(static_cast<std::uint32_t>(function.offset)));
  }
  const auto [owner, is_new] = cache_->owners.try_emplace(&unit);
  if (is_new) owner->second = catalog_.label(code_.owners().of_image(unit.image));
  return owner->second;
}

// The frame of code that nothing reports. A filter is an image of its own, so that it pays for
// itself under its name.
FrameId KernelFrames::named_by_caller(FrameId caller) {
  FrameId& frame = cache_->named_by_caller[caller];
  if (frame != kNone) return frame;
  const Catalog& built = catalog_.catalog();
  const std::string calling = built.display_name(built.frames[caller].function);
  const auto filter = filter_run_by(calling);
  if (!filter) return frame = catalog_.marker("[code called by " + calling + "]", true);
  const std::string name(filter->name);
  const Function function{.image = catalog_.image({.kernel = true, .name = name}),
                          .name = name,
                          .owner = catalog_.label(owner_text({filter->subsystem}))};
  return frame = catalog_.frame(catalog_.function(function), 0);
}

KernelFrames::Named KernelFrames::name_in(const CodeRegion& region, std::uint64_t address,
                                          bool is_return) {
  const KernelSymbols& symbols = region.unit->symbols;
  const std::uint32_t offset = region.offset_of(address);
  auto function = symbols.find(offset);
  // A call can be its function's last instruction. Its return address is then the next function's
  // first byte, so the byte before is looked up.
  const bool is_inside = function && function->offset < offset;
  if (is_return && !is_inside &&
      !(function && function->offset == offset && is_returned_to(function->name))) {
    function = symbols.find(offset - 1);
  }

  Function named{.image = image_of(*region.unit), .offset = offset};
  if (function) {
    named.name = function->name;
    named.offset = function->offset;
    named.size = function->size;
    // Only running functions get their kept code. A caller's frame is then the same whether or not
    // that function was also sampled as a leaf.
    if (capture_ != nullptr && !is_return) {
      named.code = capture_->code_of(*region.unit, function->offset);
    }
  }
  named.owner = owner_label(*region.unit, named);
  const bool is_core = region.unit->image.kind == ImageKind::vmlinux;
  const bool enters_kernel = is_core && handles_a_trap(named.name);
  const bool is_plain = is_core && !opens_interrupt(role_of(named, region.unit->image));
  return {catalog_.frame(catalog_.function(std::move(named)), offset), enters_kernel, is_plain};
}

KernelFrames::Named KernelFrames::name_in_core(const CodeRegion& core, std::uint64_t address,
                                               bool is_return) {
  Named& named = cache_->core_frames[(address - core.start) * 2 + (is_return ? 1 : 0)];
  if (named.frame == kNone) named = name_in(core, address, is_return);
  return named;
}

KernelFrames::Named KernelFrames::name(std::uint64_t address, bool is_return, SampleSpan span) {
  const CodeRegion* region = code_.find(is_return ? address - 1 : address, span);
  const std::uint64_t place = region != nullptr ? address * 2 + (is_return ? 1 : 0) : 0;
  const auto [entry, is_new] = cache_->frames.try_emplace({region, place});
  if (is_new) {
    entry->second = region != nullptr
                        ? name_in(*region, address, is_return)
                        : Named{.frame = catalog_.marker(kUnknownName, true), .is_unknown = true};
  }
  return entry->second;
}

KernelFrames::Appended KernelFrames::append(StackId caller, const RawStack& stack) {
  // While addresses are hidden, one [unknown] stands for the whole kernel stack.
  const CodeRegion* core = code_.core();
  const auto addresses = stack.kernel.first(
      core != nullptr ? stack.kernel.size() : std::min<std::size_t>(stack.kernel.size(), 1));
  std::vector<Named>& frames = cache_->leaf_first;
  frames.clear();
  Appended appended{caller};
  bool is_return = false;
  if (stack.in_unnamed_thunk) {
    const Function thunk{.image = vmlinux(),
                         .name = std::string(kAllocatedThunk),
                         .owner = catalog_.label(owner_text({.shared = true}))};
    frames.push_back({catalog_.frame(catalog_.function(thunk), 0)});
    is_return = true;
  }
  for (const std::uint64_t address : addresses.subspan(frames.size())) {
    const bool in_core = core != nullptr && address > core->start && address < core->end &&
                         address - core->start <= INT32_MAX;
    const Named named =
        in_core ? name_in_core(*core, address, is_return) : name(address, is_return, stack.span);
    frames.push_back(named);
    is_return = !named.enters_kernel;
    appended.is_plain &= named.is_plain;
  }
  for (std::size_t i = frames.size(); i-- > 0;) {
    const bool has_caller = i + 1 < frames.size() && !frames[i + 1].is_unknown;
    const bool by_caller =
        frames[i].is_unknown && has_caller && code_.is_unreported(addresses[i], stack.span);
    appended.stack = catalog_.stack(
        appended.stack, by_caller ? named_by_caller(frames[i + 1].frame) : frames[i].frame);
  }
  return appended;
}

}  // namespace kheat
