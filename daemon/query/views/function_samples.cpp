#include "daemon/query/views/function_samples.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/script_lines.h"

namespace kheat {
namespace {

constexpr std::size_t kMostPidsOfBody = 4;

class FrameTally : public RowSink {
 public:
  explicit FrameTally(SampledFunctions& functions) : functions_(functions) {}

  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    frames_.assign(catalog.frames.size(), FrameSamples{});
    scripts_.enter(catalog);
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      FrameSamples& sampled = frames_[catalog_->stacks[row.stack].frame];
      if (sampled.weight.empty()) sampled.first_seen = window.end;
      sampled.weight += row.weight;
      sampled.thread = row.thread;
      if (const FrameId script = scripts_.behind(row)) charged_[script] += row.weight;
    }
  }

  void leave(const Catalog& catalog) override {
    functions_.names.enter(catalog);
    for (FunctionId id = 0; id < catalog.functions.size(); ++id) functions_.names.symbol_of(id);
    std::vector<BodySamples*> bodies(catalog.functions.size());
    for (const auto& [id, weight] : std::exchange(charged_, {})) line_of(id).charged += weight;
    for (FrameId id = 0; id < frames_.size(); ++id) {
      if (frames_[id].weight.empty()) continue;
      const Frame& frame = catalog.frames[id];
      if (catalog.functions[frame.function].language != Language::native) {
        line_of(id).self += frames_[id].weight;
        continue;
      }
      BodySamples*& body = bodies[frame.function];
      if (body == nullptr) body = &body_of(frame.function);
      add_frame(frames_[id], frame, *body);
    }
  }

 private:
  struct FrameSamples {
    Weight weight;
    ThreadId thread = kNone;
    WallTime first_seen{};
  };

  LineSamples& line_of(FrameId id) {
    const Symbol& line = functions_.names.symbols()[functions_.names.line_of(id)];
    return functions_.running[line.function].lines[line.place.line];
  }

  BodySamples& body_of(FunctionId id) {
    const Function& function = catalog_->functions[id];
    const Image& image = catalog_->images[function.image];
    return functions_.running[functions_.names.symbol_of(id)]
        .bodies[{image.build_id, image.path, function.offset, function.size, function.code}];
  }

  void add_frame(const FrameSamples& sampled, const Frame& frame, BodySamples& body) {
    const auto offset =
        static_cast<std::int64_t>(frame.offset - catalog_->functions[frame.function].offset);
    (frame.offset == kAnyOffset ? body.unplaced : body.by_offset[offset]) += sampled.weight;
    body.first_seen =
        body.all.empty() ? sampled.first_seen : std::min(body.first_seen, sampled.first_seen);
    body.all += sampled.weight;
    // The highest pids are the likeliest to be alive.
    if (const std::uint32_t pid = catalog_->threads[sampled.thread].pid) body.pids.insert(pid);
    if (body.pids.size() > kMostPidsOfBody) body.pids.erase(body.pids.begin());
  }

  SampledFunctions& functions_;
  const Catalog* catalog_ = nullptr;
  std::vector<FrameSamples> frames_;  // by frame
  ScriptCallers scripts_;
  std::map<FrameId, Weight> charged_;
};

// A module can be unloaded before its code is copied. Its samples then join those of another load
// of the same build, whose code was kept.
void lend_code(FunctionSamples& function) {
  for (auto at = function.bodies.begin(); at != function.bodies.end();) {
    const auto next = std::next(at);
    CodeBody without_code = next != function.bodies.end() ? next->first : CodeBody{};
    without_code.code = 0;
    if (at->first.build_id.empty() || at->first != without_code) {
      at = next;
      continue;
    }
    for (const auto& [offset, weight] : at->second.by_offset) {
      next->second.by_offset[offset] += weight;
    }
    next->second.unplaced += at->second.unplaced;
    next->second.all += at->second.all;
    at = function.bodies.erase(at);
  }
}

}  // namespace

SampledFunctions gather_function_samples(const QueryInput& input, const v1::Filter& filter) {
  SampledFunctions functions;
  FrameTally tally(functions);
  functions.coverage = scan_rows(input, filter, {.grouped_by = kByInstruction}, tally);
  for (auto& entry : functions.running) {
    lend_code(entry.second);
    for (const auto& body : entry.second.bodies) entry.second.all += body.second.all;
    for (const auto& line : entry.second.lines) entry.second.all += line.second.self;
  }
  return functions;
}

}  // namespace kheat
