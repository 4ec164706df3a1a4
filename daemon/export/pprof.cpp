#include "daemon/export/pprof.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "common/error.h"
#include "common/text.h"
#include "daemon/export/export.h"
#include "daemon/export/gzip_file.h"
#include "daemon/export/period_counter.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/pair_index.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/engine/scan.h"
#include "kheat/v1/pprof.pb.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

constexpr std::size_t kMostPprofSamples = 1'000'000;
constexpr std::size_t kMostPprofNodes = 3'000'000;

// The rows of a range in one catalog. Unlike a CallTree, it keeps builds and offsets apart.
class MergedRows : public RowSink {
 public:
  HostSum sums_hosts(const Measure& /*measure*/) const override { return HostSum::amounts; }
  // A key has no use for its CPU here, so that holds the host's number.
  void enter_host(const ScannedHost& host) override {
    if (host.number >= kAnyCpu) throw Error("the profile has too many hosts");
    host_ = static_cast<std::uint16_t>(host.number);
  }

  void enter(const Catalog& catalog) override { copier_.emplace(catalog, builder_); }

  void add(const WindowRows& /*window*/, std::span<const Row> rows) override {
    for (const Row& row : rows) {
      weights_[{copier_->stack(row.stack), copier_->thread(row.thread), copier_->image(row.charged),
                host_, row.context, copier_->work(row.work)}] += row.weight;
      samples_ += row.weight.samples;
    }
    if (weights_.size() > kMostPprofSamples || catalog().stacks.size() > kMostPprofNodes) {
      throw Error("the profile is too large",
                  fmt::format("it has more than {} distinct stacks or {} call paths",
                              with_commas(kMostPprofSamples), with_commas(kMostPprofNodes)),
                  "narrow the range, or add a filter such as --module or --comm");
    }
  }

  const Catalog& catalog() const { return builder_.catalog(); }
  const std::map<RowKey, Weight>& weights() const { return weights_; }
  std::uint64_t samples() const { return samples_; }

 private:
  CatalogBuilder builder_;
  std::optional<CatalogCopier> copier_;
  std::uint16_t host_ = kAnyCpu;
  std::map<RowKey, Weight> weights_;
  std::uint64_t samples_ = 0;
};

// Writes a profile in pieces, so that only its compressed form is ever whole in memory.
class PprofWriter {
 public:
  PprofWriter(const Catalog& catalog, std::string& file) : catalog_(catalog), file_(file) {
    text("");
  }

  void add_header(const v1::Coverage& coverage, const Measure& measure) {
    const std::string type(measure.pprof_type.empty() ? measure.name : measure.pprof_type);
    const std::string unit(name_of(measure.unit));
    cycles_ = coverage.event() == name_of(SamplingEvent::cycles) && !coverage.mixed_events();
    describe(*piece_.add_measures(), fmt::format("{}s", measure.noun), "count");
    if (cycles_) describe(*piece_.add_measures(), "cycles", "count");
    describe(*piece_.add_measures(), type, unit);
    describe(*piece_.mutable_period_measure(), type, unit);
    piece_.set_default_measure_text(text(type));
    const std::uint32_t frequency =
        coverage.has_lowest_frequency() ? kUsualFrequency : coverage.frequency();
    piece_.set_period(frequency > 0 ? kSecond.count() / frequency : 1);
    if (coverage.has_lowest_frequency()) {
      periods_.emplace(frequency);
      add_comment(fmt::format("sampled at {}; a sample here is 1/{} s of CPU time",
                              rate_of_samples(coverage), frequency));
    }
    piece_.set_start_unix_ns(coverage.from_unix_ns());
    piece_.set_duration_ns(std::llround(coverage.covered_seconds() * kSecond.count()));
    add_comment(fmt::format("{} samples, {} idle, {} lost, {} unseen", coverage.samples(),
                            coverage.idle(), coverage.lost(), coverage.unseen()));
    for (const v1::BoundMet& bound : coverage.bounds()) {
      if (!bound.notice().empty()) add_comment(bound.notice());
    }
    if (const std::string note = left_out_note(coverage); !note.empty()) add_comment(note);
  }

  // kheat keeps no absolute address, so each image gets a made-up one and frames keep their offset.
  void add_code() {
    constexpr std::uint64_t kAlignment = 1ULL << 32U;
    std::vector<std::uint64_t> sizes(catalog_.images.size(), kAlignment);
    for (const Frame& frame : catalog_.frames) {
      std::uint64_t& size = sizes[catalog_.functions[frame.function].image];
      size = std::max(size, (offset_of(frame) / kAlignment + 1) * kAlignment);
    }
    std::vector<std::uint64_t> starts(sizes.size());
    for (ImageId id = 1; id < sizes.size(); ++id) starts[id] = starts[id - 1] + sizes[id - 1];
    std::vector<bool> has_source(sizes.size());
    for (const Function& function : catalog_.functions) {
      if (function.file != kNone) has_source[function.image] = true;
    }
    // pprof names a profile after its first mapping, and Parca wants the Nth to have the id N.
    std::vector<std::uint64_t> mappings(sizes.size());
    std::uint64_t written = 0;
    for (const bool kernel_itself : {true, false}) {
      for (ImageId id = 1; id < sizes.size(); ++id) {
        const bool vmlinux = catalog_.images[id].kind == ImageKind::vmlinux;
        if (vmlinux != kernel_itself) continue;
        mappings[id] = ++written;
        add_mapping(mappings[id], catalog_.images[id], starts[id], sizes[id], has_source[id]);
      }
    }
    for (FunctionId id = 1; id < catalog_.functions.size(); ++id) add_function(id);
    add_locations(mappings, starts);
  }

  void add_sample(const RowKey& key, const Weight& weight, const std::string& host = {}) {
    const auto [stack, thread_id, charged, cpu, context, work_id] = key;
    pprof::Sample& sample = *piece_.add_samples();
    for (StackId at = stack; at != kNone; at = catalog_.stacks[at].caller) {
      sample.add_locations(locations_[at]);
      while (is_inlined(at)) at = catalog_.stacks[at].caller;
    }
    sample.add_values(periods_ ? periods_->count(weight.value)
                               : static_cast<std::int64_t>(weight.samples));
    if (cycles_) sample.add_values(static_cast<std::int64_t>(weight.cycles));
    sample.add_values(weight.value);

    const Thread& thread = catalog_.threads[thread_id];
    add_label(sample, "host", host);
    add_label(sample, "module", catalog_.images[charged].name);
    add_label(sample, "context", std::string(name_of(context)));
    const Work& work = catalog_.works[work_id];
    add_label(sample, "builtin", catalog_.images[work.builtin].name);
    if (work.subsystem != Subsystem::unknown) {
      add_label(sample, "subsystem", std::string(name_of(work.subsystem)));
    }
    add_label(sample, "syscall", catalog_.labels[work.entry]);
    add_label(sample, "process", catalog_.labels[thread.process_name]);
    add_label(sample, "thread", catalog_.labels[thread.name]);
    add_label(sample, "cgroup", catalog_.labels[thread.cgroup]);
    add_label(sample, "container", catalog_.labels[thread.container]);
    add_label(sample, "pod", catalog_.labels[thread.pod]);
    if (thread.pid != 0) {
      pprof::Label& pid = *sample.add_labels();
      pid.set_key_text(text("pid"));
      pid.set_number(thread.pid);
    }
    count_entry();
  }

  void add_comment(const std::string& comment) {
    piece_.add_comment_text(text("kheat: " + comment));
  }

  // Returns its size before compression.
  std::size_t finish() {
    flush();
    return file_.close();
  }

 private:
  // No image is a terabyte long: anything beyond that, as kAnyOffset is, says nothing.
  static std::uint64_t offset_of(const Frame& frame) {
    return frame.offset >> 40U == 0 ? frame.offset : 0;
  }

  bool is_inlined(StackId node) const {
    return catalog_.functions[catalog_.function_of(node)].inlined;
  }

  void add_function(FunctionId id) {
    const Function& entry = catalog_.functions[id];
    pprof::Function& function = *piece_.add_functions();
    function.set_id(id);
    function.set_name_text(text(catalog_.display_name(id)));
    function.set_file_text(text(catalog_.labels[entry.file]));
    if (entry.language != Language::native || entry.inlined) {
      function.set_first_line(static_cast<std::int64_t>(entry.offset));
    }
    count_entry();
  }

  // A location holds a frame and all that are inlined into it. The vectors are by image.
  void add_locations(const std::vector<std::uint64_t>& mappings,
                     const std::vector<std::uint64_t>& starts) {
    PairIndex ids;  // by the location of the frames that it is inlined into, and by frame
    std::uint32_t count = 0;
    locations_.resize(catalog_.stacks.size());
    for (StackId node = 1; node < locations_.size(); ++node) {
      const auto [caller, frame_id] = catalog_.stacks[node];
      std::uint32_t& id = ids(is_inlined(node) ? locations_[caller] : kNone, frame_id);
      const bool is_new = id == kNone;
      if (is_new) id = ++count;
      locations_[node] = id;
      if (!is_new) continue;

      const Frame& frame = catalog_.frames[frame_id];
      const Function& function = catalog_.functions[frame.function];
      pprof::Location& location = *piece_.add_locations();
      location.set_id(id);
      location.set_mapping(mappings[function.image]);
      if (frame.offset != kAnyOffset && function.language == Language::native) {
        location.set_address(starts[function.image] + offset_of(frame));
      }
      for (StackId at = node;; at = catalog_.stacks[at].caller) {
        pprof::Line& line = *location.add_lines();
        line.set_function(catalog_.function_of(at));
        line.set_line(catalog_.frames[catalog_.stacks[at].frame].line);
        if (!is_inlined(at)) break;
      }
      count_entry();
    }
  }

  std::int64_t text(const std::string& value) {
    const auto [entry, added] = strings_.try_emplace(value, strings_.size());
    if (added) piece_.add_strings(value);
    return entry->second;
  }

  void describe(pprof::Measure& measure, const std::string& name, const std::string& unit) {
    measure.set_name_text(text(name));
    measure.set_unit_text(text(unit));
  }

  void add_mapping(std::uint64_t id, const Image& image, std::uint64_t start, std::uint64_t size,
                   bool has_source) {
    pprof::Mapping& mapping = *piece_.add_mappings();
    mapping.set_id(id);
    mapping.set_start(start);
    mapping.set_limit(start + size);
    mapping.set_file_text(text(image.path.empty() ? image.name : image.path));
    mapping.set_build_id_text(text(image.build_id));
    mapping.set_has_functions(true);
    mapping.set_has_files(has_source);
    mapping.set_has_lines(has_source);
    mapping.set_has_inlined_functions(has_source);
  }

  void add_label(pprof::Sample& sample, const std::string& key, const std::string& value) {
    if (value.empty()) return;
    pprof::Label& label = *sample.add_labels();
    label.set_key_text(text(key));
    label.set_value_text(text(value));
  }

  void count_entry() {
    constexpr std::size_t kEntriesPerPiece = 1000;
    if (++entries_ % kEntriesPerPiece == 0) flush();
  }

  void flush() {
    file_.write(piece_);
    piece_.Clear();
  }

  const Catalog& catalog_;
  GzipFile file_;
  pprof::Profile piece_;
  std::unordered_map<std::string, std::int64_t> strings_;
  std::vector<std::uint32_t> locations_;  // by stack node
  std::size_t entries_ = 0;
  bool cycles_ = false;
  // Stores multiply samples by the period, so samples that differ in weight are counted anew.
  std::optional<PeriodCounter> periods_;
};

}  // namespace

v1::ExportAnswer export_pprof(const v1::Filter& filter, const QueryInput& input) {
  MergedRows rows;
  v1::ExportAnswer answer;
  *answer.mutable_coverage() = scan_rows(input, filter, {.threads = true, .pids = true}, rows);
  answer.set_matched(rows.samples());

  PprofWriter writer(rows.catalog(), *answer.mutable_content());
  writer.add_header(answer.coverage(), measure_of(input, filter));
  writer.add_code();
  for (const auto& [key, weight] : rows.weights()) {
    writer.add_sample(key, weight,
                      key.cpu == kAnyCpu ? "" : answer.coverage().hosts(key.cpu).host());
  }
  writer.finish();
  return answer;
}

std::string scraped_pprof(const QueryInput& input, const StoreLimits& limits) {
  StoreProfile profile(limits, StoreProfile::Detail::threads_and_offsets);
  const v1::Coverage coverage = scan_rows(input, {}, {.threads = true, .pids = true}, profile);
  std::string file;
  profile.encode([&](const Catalog& catalog, std::span<const Row> rows) {
    file.clear();
    PprofWriter writer(catalog, file);
    writer.add_header(coverage, kCpuTime);
    if (profile.is_folded()) {
      writer.add_comment(
          fmt::format("folded to fit profile stores; {:.1f}% of the time has {} for its callers. "
                      "kheat export keeps every detail.",
                      100 * share_without_callers(catalog, rows), kOtherName));
    }
    writer.add_code();
    for (const Row& row : rows) writer.add_sample(row.key(), row.weight);
    return writer.finish();
  });
  return file;
}

}  // namespace kheat
