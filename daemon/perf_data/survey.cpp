#include "daemon/perf_data/survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>

#include "common/event_names.h"
#include "common/text.h"
#include "daemon/perf_data/format/records.h"

namespace kheat::perf {
namespace {

constexpr std::size_t kMostKernelMappings = 16384;
constexpr std::uint32_t kMostRecordedCpus = 8192;

// Two samples in a row on a busy CPU are a period of cycles apart, which gives its speed. A pause
// between them only ever makes it seem slower, so a high quantile is taken.
class SpeedMeter {
 public:
  void add(const Sample& sample) {
    const std::uint32_t place = sample.cpu != kNoCpu ? sample.cpu : sample.tid;
    const std::int64_t before = std::exchange(latest_[{sample.event, place}], sample.time);
    if (before == 0 || sample.time <= before) return;
    const double speed =
        static_cast<double>(sample.period) / static_cast<double>(sample.time - before);
    if (speed < kSlowest || speed >= kFastest) return;
    cycles_[static_cast<std::size_t>(speed * kSteps)] += static_cast<double>(sample.period);
    ++pairs_;
  }

  double speed() const {
    constexpr std::uint64_t kFewestPairs = 20;
    constexpr double kQuantile = 0.75;
    if (pairs_ < kFewestPairs) return 0;
    double left = kQuantile * std::accumulate(cycles_.begin(), cycles_.end(), 0.0);
    std::size_t step = 0;
    while (step + 1 < cycles_.size() && (left -= cycles_[step]) > 0) ++step;
    return (static_cast<double>(step) + 0.5) / kSteps;
  }

 private:
  // In cycles a nanosecond.
  static constexpr double kSlowest = 0.2;
  static constexpr std::size_t kFastest = 7;
  static constexpr std::size_t kSteps = 200;

  boost::unordered_flat_map<std::pair<std::size_t, std::uint32_t>, std::int64_t> latest_;
  std::array<double, kFastest * kSteps> cycles_{};
  std::uint64_t pairs_ = 0;
};

class Surveyor {
 public:
  explicit Surveyor(Header& header) : header_(header) {}

  void take(const Record& record) {
    if (record.type == PERF_RECORD_SAMPLE) {
      take_sample(record);
    } else if (record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2) {
      take_mapping(record);
    }
    if (record.time == 0) return;
    survey_.first = std::min(survey_.first, mono_from_ns(record.time));
    survey_.last = std::max(survey_.last, mono_from_ns(record.time));
  }

  Survey finish() {
    survey_.samples.resize(header_.events.all().size());
    survey_.cycles_per_nanosecond = speed_.speed();
    header_.cpus.erase(header_.cpus.lower_bound(kMostRecordedCpus), header_.cpus.end());
    return std::move(survey_);
  }

 private:
  void take_sample(const Record& record) {
    const EventTable& events = header_.events;
    const std::optional<Sample> sample = read_sample(record, events);
    if (!sample) {
      ++survey_.strays;
      return;
    }
    while (in_cycles_.size() < events.all().size()) {
      in_cycles_.push_back(counts_cycles(events.all()[in_cycles_.size()]));
      survey_.samples.push_back(0);
    }
    read_counters(*sample, events, counters_);
    if (counters_.empty()) ++survey_.samples[sample->event];
    for (const CounterValue& counter : counters_) {
      if (const auto event = events.with_id(counter.id)) ++survey_.samples[*event];
    }
    survey_.has_idle_samples = survey_.has_idle_samples || sample->pid == 0;
    if (sample->cpu != std::exchange(last_cpu_, sample->cpu)) header_.cpus.insert(sample->cpu);
    if (in_cycles_[sample->event] && events.all()[sample->event].samples(PERF_SAMPLE_TIME)) {
      speed_.add(*sample);
    }
  }

  void take_mapping(const Record& record) {
    Mapping mapping = read_mapping(record);
    if (record.mode() == PERF_RECORD_MISC_KERNEL && survey_.kernel.size() < kMostKernelMappings) {
      survey_.kernel.push_back({std::string(mapping.path), mapping.start, mapping.size,
                                mapping.file_offset, std::move(mapping.build_id)});
    } else if (mapping.is_code && mapping.inode != 0) {
      MonoTime& last = survey_.files[std::string(mapping.path)][{
          mapping.device_major, mapping.device_minor, mapping.inode, mapping.generation}];
      last = std::max(last, mono_from_ns(record.time));
    }
  }

  Header& header_;
  Survey survey_;
  SpeedMeter speed_;
  std::vector<bool> in_cycles_;  // by event
  std::vector<CounterValue> counters_;
  std::uint32_t last_cpu_ = kNoCpu;
};

}  // namespace

Survey survey_records(PerfFile& file, RecordOrder& order) {
  Surveyor surveyor(file.header());
  order.survey([&](const Record& record) { surveyor.take(record); });
  return surveyor.finish();
}

std::string name_of(const RecordedEvent& event) {
  if (!event.name.empty()) return usual_event_name(valid_utf8(event.name));
  const perf_event_attr& attr = event.attr;
  std::string generic = name_of_event({attr.type, attr.config});
  if (!generic.empty()) return generic;
  return attr.type == PERF_TYPE_TRACEPOINT
             ? fmt::format("tracepoint:{}", attr.config)
             : fmt::format("{}/config={:#x}/", attr.type, attr.config);
}

// Above its 32nd bit, a generic event's config may name the PMU of one kind of core.
bool counts_cycles(const RecordedEvent& event) {
  return (event.attr.type == PERF_TYPE_HARDWARE &&
          static_cast<std::uint32_t>(event.attr.config) == PERF_COUNT_HW_CPU_CYCLES) ||
         (event.attr.type >= PERF_TYPE_RAW && plain_event_name(name_of(event)) == "cycles");
}

}  // namespace kheat::perf
