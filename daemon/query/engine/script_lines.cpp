#include "daemon/query/engine/script_lines.h"

#include <algorithm>
#include <utility>

#include "daemon/model/charging.h"
#include "daemon/model/language.h"
#include "daemon/query/engine/limit.h"

namespace kheat {

std::string_view frame_kind(Language language) {
  const std::string_view name = name_of(language);
  return name.empty() ? name_of(ImageKind::user) : name;
}

void ScriptCallers::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  frames_.clear();
  const auto is_script = [](const Function& f) { return f.language != Language::native; };
  if (std::ranges::none_of(catalog.functions, is_script)) return;
  frames_.resize(catalog.stacks.size());
  for (StackId id = 1; id < frames_.size(); ++id) {
    const StackNode& node = catalog.stacks[id];
    frames_[id] =
        is_script(catalog.functions[catalog.function_of(id)]) ? node.frame : frames_[node.caller];
  }
}

FrameId ScriptCallers::behind(const Row& row) const {
  const FrameId frame = innermost(row.stack);
  return frame == kNone || is_bystander(*catalog_, row) ? kNone : frame;
}

void describe_script_line(const Catalog& catalog, FrameId frame, v1::ScriptLine& line) {
  const Function& function = catalog.functions[catalog.frames[frame].function];
  line.set_name(function.name);
  line.set_kind(std::string(frame_kind(function.language)));
  line.set_file(catalog.labels[function.file]);
  line.set_line(catalog.frames[frame].line);
}

void ScriptLineTally::add(const Catalog& catalog, const Row& row) {
  if (!std::exchange(entered_, true)) callers_.enter(catalog);
  if (const FrameId frame = callers_.behind(row)) by_frame_[frame] += row.weight.value;
}

void ScriptLineTally::leave(const Catalog& catalog) {
  entered_ = false;
  for (const auto& [id, value] : std::exchange(by_frame_, {})) {
    const Frame& frame = catalog.frames[id];
    const Function& function = catalog.functions[frame.function];
    // These point to no place in the source.
    if (function.name == kOtherName || function.name == kUnknownName) continue;
    by_place_[{catalog.labels[function.file], frame.line, function.name, function.offset,
               function.language}] += value;
  }
}

std::uint32_t ScriptLineTally::list(std::uint32_t limit,
                                    const std::function<double(std::int64_t)>& cores,
                                    Lines& lines) const {
  std::vector<std::pair<const Place*, std::int64_t>> ranked;
  ranked.reserve(by_place_.size());
  for (const auto& [place, value] : by_place_) ranked.emplace_back(&place, value);
  const std::uint32_t omitted =
      keep_first(ranked, limit, [](const auto& a, const auto& b) { return a.second > b.second; });
  for (const auto& [place, value] : ranked) {
    v1::ScriptLine& line = *lines.Add();
    line.set_name(place->name);
    line.set_kind(std::string(frame_kind(place->language)));
    line.set_file(place->file);
    line.set_line(place->line);
    line.set_cores(cores(value));
  }
  return omitted;
}

}  // namespace kheat
