#include "daemon/collect/naming/user_frames.h"

#include <algorithm>
#include <array>
#include <boost/container/vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <span>

#include "bpf/unwind/user_stack.h"
#include "daemon/base/hash.h"
#include "daemon/base/id_index.h"
#include "daemon/collect/naming/mapping_check.h"
#include "daemon/collect/naming/script_frames.h"
#include "daemon/symbols/user/processes.h"

namespace kheat::user {
namespace {

constexpr std::string_view kJitImageName = "[jit]";

// By enum user_stack_end. The last is for samples that the sampler had no room for.
constexpr std::array<const char*, USER_STACK_ENDS + 1> kEndCounters{nullptr,
                                                                    "truncated.frame_pointers",
                                                                    "whole",
                                                                    "truncated.too_deep",
                                                                    "truncated.table_not_loaded",
                                                                    "truncated.no_unwind_rule",
                                                                    "truncated.stack_unreadable",
                                                                    "truncated.bad_return_address",
                                                                    "truncated.entering_kernel",
                                                                    "truncated.no_room"};

// Where frame pointers alone lead, a stack is whole if it gets as far as one of these.
bool starts_threads(std::string_view function) {
  constexpr std::array<std::string_view, 8> kRoots{
      "_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "clone",
      "clone3", "thread_start",      "runtime.goexit"};
  return std::find(kRoots.begin(), kRoots.end(), function) != kRoots.end();
}

// Whether the BPF walker made the stack, rather than the kernel.
bool is_checked(const RawStack& stack) {
  return stack.user_end > USER_STACK_FRAME_POINTERS && stack.user_end < USER_STACK_ENDS;
}

// Ids are remembered by the addresses of the objects that they stand for.
using ObjectPair = std::pair<const void*, const void*>;

// A frame of this window, packed into one word that is the same in every process that maps the
// file. From the top: the number of a FileView, the offset in the file, and a bit that is set for a
// return address. If the view's number is 0, the word is a FrameId.
using Place = std::uint64_t;
constexpr unsigned kPlaceOffsetBits = 36;
constexpr unsigned kPlaceViewShift = kPlaceOffsetBits + 1;

// One file with one content, in the current catalog.
struct FileView {
  std::shared_ptr<MappedFile> file;
  std::shared_ptr<LoadedIndex> loaded;  // null if its symbols are not known
  ImageId image = kNone;
};

struct PlacedFrame {
  Place place = 0;
  FrameId id = kNone;
  bool has_name = false;
};

// A chain of calls from its root, and why the walk is taken to have ended there.
struct NamedPath {
  StackId stack = kNone;
  std::uint32_t end = 0;
};

std::string_view name_of_frame(const CatalogBuilder& catalog, FrameId frame) {
  return catalog.catalog().functions[catalog.catalog().frames[frame].function].name;
}

}  // namespace

struct FrameNamer::State {
  // The number of the mapping's FileView, counted from 1. 0 if the mapping holds JIT code.
  std::uint64_t view_of(const CodeMapping& mapping, const RawStack& stack,
                        CatalogBuilder& catalog) {
    if (!mapping.file) return 0;
    // A file may have been rewritten since the helper last checked it. The walker's key for a file
    // changes with its content, so a walk that found every key bound proves that none was. Any
    // other stack may use only content that a check has confirmed for the time of the mapping.
    const bool vouched = is_checked(stack) && stack.user_end != USER_STACK_NO_TABLE;
    const FileContent* content =
        vouched ? mapping.file->content_at(mapping.since) : mapping.file->seen_at(mapping.since);
    if (content != nullptr && content->state == FileContent::State::not_elf) return 0;
    LoadedIndex* loaded = content != nullptr ? content->loaded.get() : nullptr;
    if (content != nullptr && content->bound) named.lacks_names = content->bound;
    if (loaded != nullptr) loaded->last_used = std::max(loaded->last_used, stack.span.last);
    std::uint64_t& number = view_numbers[{mapping.file.get(), loaded}];
    if (number != 0) return number;
    const std::string& where = mapping.file->id.path;
    const ImageId image =
        catalog.image({.kind = ImageKind::user,
                       .name = where.substr(where.rfind('/') + 1),
                       .build_id = std::string(loaded != nullptr ? loaded->index.build_id() : ""),
                       .path = where});
    views.push_back({mapping.file, loaded != nullptr ? content->loaded : nullptr, image});
    return number = views.size();
  }

  // `back` is 1 for a return address. `file_offset` is then inside the call, which gives the name,
  // and the frame gets the return address itself.
  FrameId file_frame(const FileView& view, std::uint64_t file_offset, std::uint64_t back,
                     CatalogBuilder& catalog) {
    const auto address = view.loaded ? view.loaded->index.address_of(file_offset) : std::nullopt;
    const IndexedFunction* covering = address ? view.loaded->index.function_at(*address) : nullptr;
    const std::uint64_t offset = address.value_or(file_offset) + back;
    if (covering == nullptr) {
      return catalog.frame(catalog.function({.image = view.image, .offset = offset}), offset);
    }
    FunctionId& function = functions[{view.file.get(), covering}];
    if (function == kNone) {
      function = catalog.function({.image = view.image,
                                   .name = std::string(view.loaded->index.name_of(*covering)),
                                   .offset = covering->start,
                                   .size = covering->size});
    }
    return catalog.frame(function, offset);
  }

  // JIT code has no addresses of its own, so offsets count from the start of the function.
  FrameId jit_frame(const Process& process, const RawStack& stack, std::size_t at,
                    CatalogBuilder& catalog) {
    if (jit_image == kNone) {
      jit_image = catalog.image({.kind = ImageKind::user, .name = std::string(kJitImageName)});
    }
    const JitSymbols::Symbol* symbol =
        process.jit && process.jit->is_up_to_date()
            ? process.jit->symbols.find(code_address(stack, at), stack.span.first)
            : nullptr;
    if (symbol == nullptr) {
      if (process.jit && process.jit->symbols.is_partial()) {
        named.lacks_names = Bound::perf_map_size;
      }
      if (process.jit && process.jit->symbols.empty()) named.lacks_map = process.jit->unnamed_by;
      return catalog.frame(catalog.function({jit_image, std::string(kUnknownName)}), 0);
    }
    const FunctionId function =
        catalog.function({.image = jit_image,
                          .name = symbol->name,
                          .size = static_cast<std::uint32_t>(symbol->size)});
    return catalog.frame(function, stack.user[at] - symbol->start);
  }

  // Adds the places of the return addresses that follow in one file's mapping, as most do, and
  // returns their number.
  std::size_t place_run(std::span<const std::uint64_t> returns, const CodeMapping& mapping,
                        std::uint64_t view) {
    const std::uint64_t start = mapping.start;
    const std::uint64_t offset = start - mapping.bias;
    const std::uint64_t size = mapping.end - start;
    // Script frames are words of the upper half of the address space.
    if ((offset | size | (offset + size)) >> kPlaceOffsetBits != 0 || mapping.end >= STACK_GAP) {
      return 0;
    }
    const std::size_t first = places.size();
    places.resize(first + returns.size(), boost::container::default_init);
    Place* const run = places.data() + first;
    std::size_t count = 0;
    for (; count < returns.size() && returns[count] - 1 - start < size; ++count) {
      run[count] = view << kPlaceViewShift | (returns[count] - 1 - start + offset) << 1U | 1U;
    }
    places.resize(first + count, boost::container::default_init);
    return count;
  }

  // Fills `places`, leaf first, and notes in `named` what is lacking. False if the process has
  // other mappings than are known.
  bool place_frames(const RawStack& stack, const Process& process, const Runtimes* runtimes,
                    CatalogBuilder& catalog) {
    places.clear();
    named = {};
    MappingCheck check;
    const AddressSpace& space = *process.space;
    const CodeMapping* mapping = nullptr;
    bool is_unbroken = false;
    std::uint64_t view = 0;
    bool has_scripts = false;
    for (std::size_t at = 0; at < stack.user.size(); ++at) {
      if (runtimes != nullptr && is_script_frame(stack, at)) {
        const auto& script = scripts.name(*runtimes, stack.process, stack.user[at], catalog);
        places.insert(places.end(), script.frames.begin(), script.frames.end());
        has_scripts = true;
        if (!script.has_name) named.lacks_names = Bound::script_names;
        continue;
      }
      const std::uint64_t address = code_address(stack, at);
      if (!is_unbroken || !mapping->covers(address)) {
        mapping = space.during(address, stack.span.first, stack.span.last, is_checked(stack));
        is_unbroken = mapping != nullptr && space.is_unbroken(*mapping);
        if (mapping == nullptr) {
          // Frame pointers are unchecked, so this address and all above it may be garbage.
          if (at > 0 && stack.user_end == USER_STACK_FRAME_POINTERS) break;
          named.lacks_mapping = true;
          places.push_back(catalog.marker(kUnknownName, false));
          continue;
        }
        view = view_of(*mapping, stack, catalog);
      }
      // The walker drops its checksum for memory that has replaced the program's text. A listing
      // tells whether that is a copy.
      if (!mapping->file && stack.mapping_checksum == 0 && is_checked(stack) && !space.listed() &&
          !named.lacks_mapping && space.until() == kForever) {
        return false;
      }
      check.add(*mapping);
      const std::uint64_t offset = address - mapping->bias;
      const std::uint64_t back = at > 0 ? 1 : 0;
      if (view == 0) {
        const FrameId frame = jit_frame(process, stack, at, catalog);
        // The trampoline of `python -X perf` has the name of the script frame that it calls.
        const bool repeats = has_scripts && is_script_frame(stack, at - 1) &&
                             name_of_frame(catalog, frame).starts_with("py::");
        if (!repeats) places.push_back(frame);
      } else if (offset >> kPlaceOffsetBits != 0) {
        places.push_back(file_frame(views[view - 1], offset, back, catalog));
      } else {
        places.push_back(view << kPlaceViewShift | offset << 1U | back);
        const std::size_t more =
            is_unbroken ? place_run(stack.user.subspan(at + 1), *mapping, view) : 0;
        check.add(*mapping, more);
        at += more;
      }
    }
    // A runtime that kheat reads itself needs no map.
    if (has_scripts) named.lacks_map.reset();
    if (stack.user_end == USER_STACK_NO_TABLE && mapping != nullptr && view != 0) {
      named.lacks_table = views[view - 1].loaded.get();
    }
    return !is_checked(stack) || !check.contradicts(stack);
  }

  PlacedFrame frame_at(Place place, CatalogBuilder& catalog) {
    const auto next = static_cast<std::uint32_t>(placed.size());
    const std::uint32_t number = place_numbers.find_or_add(
        hash_words(place), next, [&](std::uint32_t known) { return placed[known].place == place; },
        [&](std::uint32_t known) { return hash_words(placed[known].place); });
    if (number != next) return placed[number];
    const std::uint64_t view = place >> kPlaceViewShift;
    const std::uint64_t offset = (place - (view << kPlaceViewShift)) >> 1U;
    const FrameId id = view == 0 ? static_cast<FrameId>(place)
                                 : file_frame(views[view - 1], offset, place & 1U, catalog);
    const std::string_view name = name_of_frame(catalog, id);
    return placed.emplace_back(PlacedFrame{place, id, !name.empty() && name != kUnknownName});
  }

  // The path above a stack's outermost frame.
  NamedPath root_of(Place outermost, std::uint32_t end, CatalogBuilder& catalog) {
    const bool has_no_gap = end == USER_STACK_FRAME_POINTERS && !has_link_register;
    if ((has_no_gap || end == USER_STACK_NO_RULE) &&
        starts_threads(name_of_frame(catalog, frame_at(outermost, catalog).id))) {
      end = USER_STACK_WHOLE;
    }
    return {end == USER_STACK_WHOLE ? kNone : truncated_root(catalog), end};
  }

  // `path` starts at the leaf end. Most samples have callers that the window has seen before, in
  // their process or another, and the rest differ from such callers only near the leaf. As in the
  // sampler, a 64-bit hash stands for a path. It is a sum with a term for each frame, so the hash
  // of the path's callers is one subtraction away.
  NamedPath name_callers(std::span<const Place> path, std::uint32_t end, CatalogBuilder& catalog) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const auto term = [&, salt = seed](std::size_t at) {
      return hash_words(path[at] ^ (salt + (path.size() - at) * kGoldenRatio));
    };
    std::uint64_t hash = hash_words(seed, end);
    for (std::size_t at = 0; at < path.size(); ++at) hash += term(at);

    std::size_t unknown = 0;
    auto known = paths.find(hash);
    while (known == paths.end()) {
      hash -= term(unknown);
      if (++unknown == path.size()) break;
      known = paths.find(hash);
    }
    NamedPath callers = known != paths.end() ? known->second : root_of(path.back(), end, catalog);
    while (unknown-- > 0) {
      callers.stack = catalog.stack(callers.stack, frame_at(path[unknown], catalog).id);
      paths.emplace(hash += term(unknown), callers);
    }
    return callers;
  }

  StackId truncated_root(CatalogBuilder& catalog) {
    if (truncated == kNone) truncated = catalog.stack(kNone, catalog.marker(kTruncatedName, false));
    return truncated;
  }

  bool has_link_register = false;

  // These last for a window.
  std::vector<FileView> views;
  boost::unordered_flat_map<ObjectPair, std::uint64_t> view_numbers;
  boost::unordered_flat_map<ObjectPair, FunctionId> functions;
  std::vector<PlacedFrame> placed{PlacedFrame{}};
  IdIndex place_numbers;                                      // of `placed`
  boost::unordered_flat_map<std::uint64_t, NamedPath> paths;  // by hash
  ScriptFrames scripts;
  ImageId jit_image = kNone;
  StackId truncated = kNone;

  // Varies from run to run, so that no program can be built to collide with another's paths.
  std::uint64_t seed = ns_of(mono_now());
  boost::container::vector<Place> places;
  NamedStack named;
  std::array<std::uint64_t, kEndCounters.size()> ends{};
  std::uint64_t unnamed = 0;
  std::uint64_t of_unknown_process = 0;
};

FrameNamer::FrameNamer(bool has_link_register) : state_(std::make_unique<State>()) {
  state_->has_link_register = has_link_register;
}

FrameNamer::~FrameNamer() = default;

StackId FrameNamer::unknown(std::uint64_t samples, CatalogBuilder& catalog) {
  state_->unnamed += samples;
  state_->of_unknown_process += samples;
  return catalog.stack(state_->truncated_root(catalog), catalog.marker(kUnknownName, false));
}

StackId FrameNamer::in_entry(std::uint64_t samples, CatalogBuilder& catalog) {
  state_->ends[USER_STACK_IN_ENTRY] += samples;
  return state_->truncated_root(catalog);
}

std::optional<NamedStack> FrameNamer::name(const RawStack& stack, const Process& process,
                                           std::uint64_t samples, CatalogBuilder& catalog,
                                           const Runtimes* runtimes) {
  State& state = *state_;
  if (!state.place_frames(stack, process, runtimes, catalog)) return std::nullopt;
  const std::span<const Place> places(state.places.data(), state.places.size());
  const PlacedFrame leaf = state.frame_at(places.front(), catalog);
  const std::uint32_t end = std::min<std::uint32_t>(stack.user_end, USER_STACK_ENDS);
  const bool has_callers = places.size() > 1;
  NamedPath named = has_callers ? state.name_callers(places.subspan(1), end, catalog)
                                : state.root_of(places.front(), end, catalog);
  // The kernel's walk ignores the link register, so the leaf's caller may be missing. A second
  // marker stands in its place, so that no call is shown across the gap.
  if (state.has_link_register && has_callers && end == USER_STACK_FRAME_POINTERS) {
    named.stack = catalog.stack(named.stack, catalog.marker(kTruncatedName, false));
  }
  if (!leaf.has_name) state.unnamed += samples;
  state.ends[named.end] += samples;
  state.named.stack = catalog.stack(named.stack, leaf.id);
  state.named.is_whole = named.end == USER_STACK_WHOLE;
  return state.named;
}

void FrameNamer::window_done() {
  State& state = *state_;
  state.views.clear();
  state.view_numbers.clear();
  state.functions.clear();
  state.place_numbers = {};
  state.place_numbers.reserve(state.placed.size());
  state.placed.resize(1);
  state.paths.clear();
  state.scripts.window_done();
  state.jit_image = state.truncated = kNone;
}

void FrameNamer::report(Health& health) const {
  for (std::size_t end = USER_STACK_FRAME_POINTERS; end < kEndCounters.size(); ++end) {
    health.counters[std::string("user_stacks.") + kEndCounters[end]] = state_->ends[end];
  }
  health.counters["user_stacks.truncated.unknown_process"] = state_->of_unknown_process;
  health.counters["user_stacks.unnamed_leaves"] = state_->unnamed;
}

}  // namespace kheat::user
