#include "daemon/collect/user_frames.h"

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>

#include "bpf/user_stack.h"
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
                                                                    "truncated.no_room"};

// Where frame pointers alone lead, a stack is whole if it gets as far as one of these.
bool starts_threads(std::string_view function) {
  constexpr std::array<std::string_view, 7> kRoots{
      "_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "clone",
      "clone3", "runtime.goexit"};
  return std::find(kRoots.begin(), kRoots.end(), function) != kRoots.end();
}

// Ids are remembered by the addresses of the objects that they stand for.
struct FrameKey {
  const void* owner = nullptr;
  std::uint64_t offset = 0;

  bool operator==(const FrameKey&) const = default;
  friend std::size_t hash_value(const FrameKey& key) {
    return reinterpret_cast<std::uintptr_t>(key.owner) * 0x9e3779b97f4a7c15 + key.offset;
  }
};

// One file with one content, in the current catalog.
struct FileView {
  std::shared_ptr<MappedFile> file;
  std::shared_ptr<LoadedIndex> loaded;  // null if its symbols are not known
  ImageId image = kNone;
};

}  // namespace

struct FrameNamer::State {
  // Null if the mapping holds JIT code.
  const FileView* view_of(const CodeMapping& mapping, MonoTime time, CatalogBuilder& catalog) {
    if (!mapping.file) return nullptr;
    const FileContent* content = mapping.file->content_at(mapping.since);
    if (content != nullptr && content->state == FileContent::State::not_elf) return nullptr;
    LoadedIndex* loaded = content != nullptr ? content->loaded.get() : nullptr;
    if (loaded != nullptr) loaded->last_used = std::max(loaded->last_used, time);
    std::unique_ptr<FileView>& view =
        views[{mapping.file.get(), reinterpret_cast<std::uintptr_t>(loaded)}];
    if (view) return view.get();
    const std::string& where = mapping.file->id.path;
    const ImageId image =
        catalog.image({.kind = ImageKind::user,
                       .name = where.substr(where.rfind('/') + 1),
                       .build_id = std::string(loaded != nullptr ? loaded->index.build_id() : ""),
                       .path = where});
    view = std::make_unique<FileView>(
        FileView{mapping.file, loaded != nullptr ? content->loaded : nullptr, image});
    return view.get();
  }

  // `back` is 1 for a return address, which the frame keeps although the call names it.
  FrameId file_frame(const FileView& view, std::uint64_t file_offset, std::uint64_t back,
                     CatalogBuilder& catalog) {
    FrameId& frame = frames[{&view, file_offset * 2 + back}];
    if (frame != kNone) return frame;
    const auto address = view.loaded ? view.loaded->index.address_of(file_offset) : std::nullopt;
    const IndexedFunction* covering = address ? view.loaded->index.function_at(*address) : nullptr;
    const std::uint64_t offset = address.value_or(file_offset) + back;
    if (covering == nullptr) {
      return frame =
                 catalog.frame(catalog.function({.image = view.image, .offset = offset}), offset);
    }
    FunctionId& function = functions[{&view, covering->start}];
    if (function == kNone) {
      function = catalog.function({.image = view.image,
                                   .name = std::string(view.loaded->index.name_of(*covering)),
                                   .offset = covering->start,
                                   .size = covering->size});
    }
    return frame = catalog.frame(function, offset);
  }

  // JIT code has no addresses of its own, so offsets count from the start of the function.
  FrameId jit_frame(const Process& process, const RawStack& stack, std::size_t at,
                    CatalogBuilder& catalog) {
    if (jit_image == kNone) {
      jit_image = catalog.image({.kind = ImageKind::user, .name = std::string(kJitImageName)});
    }
    const JitSymbols::Symbol* symbol =
        process.jit && !process.jit->behind
            ? process.jit->symbols.find(code_address(stack, at), stack.span.first)
            : nullptr;
    if (symbol == nullptr) {
      return catalog.frame(catalog.function({jit_image, std::string(kUnknownName)}), 0);
    }
    const FunctionId function =
        catalog.function({.image = jit_image,
                          .name = symbol->name,
                          .size = static_cast<std::uint32_t>(symbol->size)});
    return catalog.frame(function, stack.user[at] - symbol->start);
  }

  // Fills `path`, leaf first.
  void name_frames(const RawStack& stack, const Process& process, CatalogBuilder& catalog) {
    const bool checked =
        stack.user_end > USER_STACK_FRAME_POINTERS && stack.user_end < USER_STACK_ENDS;
    const CodeMapping* viewed = nullptr;
    const FileView* view = nullptr;
    for (std::size_t at = 0; at < stack.user.size(); ++at) {
      const std::uint64_t address = code_address(stack, at);
      const CodeMapping* mapping =
          process.space->during(address, stack.span.first, stack.span.last, checked);
      if (mapping == nullptr) {
        // It may be any word at all, and so may those above it.
        if (at > 0 && stack.user_end == USER_STACK_FRAME_POINTERS) return;
        path.push_back(catalog.marker(kUnknownName, false));
        continue;
      }
      if (mapping != viewed) view = view_of(*mapping, stack.span.last, catalog);
      viewed = mapping;
      path.push_back(view != nullptr
                         ? file_frame(*view, address - mapping->bias, at > 0 ? 1 : 0, catalog)
                         : jit_frame(process, stack, at, catalog));
    }
  }

  boost::unordered_flat_map<FrameKey, std::unique_ptr<FileView>> views;
  boost::unordered_flat_map<FrameKey, FunctionId> functions;
  boost::unordered_flat_map<FrameKey, FrameId> frames;
  ImageId jit_image = kNone;
  StackId truncated = kNone;
  std::vector<FrameId> path;
  std::array<std::uint64_t, kEndCounters.size()> ends{};
  std::uint64_t unnamed = 0;
  std::uint64_t of_unknown_process = 0;
};

FrameNamer::FrameNamer() : state_(std::make_unique<State>()) {}
FrameNamer::~FrameNamer() = default;

StackId FrameNamer::name(const RawStack& stack, const Process* process, std::uint64_t samples,
                         CatalogBuilder& catalog) {
  State& state = *state_;
  state.path.clear();
  if (process != nullptr) {
    state.name_frames(stack, *process, catalog);
  } else {
    state.path.push_back(catalog.marker(kUnknownName, false));
  }
  const auto name_of_frame = [&](FrameId frame) -> std::string_view {
    return catalog.catalog().functions[catalog.catalog().frames[frame].function].name;
  };
  const std::string_view leaf = name_of_frame(state.path.front());
  if (leaf.empty() || leaf == kUnknownName) state.unnamed += samples;

  std::uint32_t end = std::min<std::uint32_t>(stack.user_end, USER_STACK_ENDS);
  if ((end == USER_STACK_FRAME_POINTERS || end == USER_STACK_NO_RULE) &&
      starts_threads(name_of_frame(state.path.back()))) {
    end = USER_STACK_WHOLE;
  }
  if (process != nullptr) state.ends[end] += samples;
  StackId named = kNone;
  if (end != USER_STACK_WHOLE || process == nullptr) {
    if (state.truncated == kNone) {
      state.truncated = catalog.stack(kNone, catalog.marker(kTruncatedName, false));
    }
    named = state.truncated;
  }
  if (process == nullptr) state.of_unknown_process += samples;
  for (auto frame = state.path.rbegin(); frame != state.path.rend(); ++frame) {
    named = catalog.stack(named, *frame);
  }
  return named;
}

void FrameNamer::window_done() {
  state_->views.clear();
  state_->functions.clear();
  state_->frames.clear();
  state_->jit_image = state_->truncated = kNone;
}

void FrameNamer::report(Health& health) const {
  for (std::size_t end = USER_STACK_FRAME_POINTERS; end < kEndCounters.size(); ++end) {
    health.counters[std::string("user_stacks.") + kEndCounters[end]] = state_->ends[end];
  }
  health.counters["user_stacks.truncated.unknown_process"] = state_->of_unknown_process;
  health.counters["user_stacks.unnamed_leaves"] = state_->unnamed;
}

}  // namespace kheat::user
