#include "daemon/perf_data/conversion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "daemon/base/byte_reader.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/perf_data/window_writer.h"

namespace kheat::perf {
namespace {

constexpr Nanos kLongestRecording = 366 * kDay;
constexpr std::size_t kMostDeferredBytes = 32U << 20U;

// The cookie of a sample whose user frames the kernel has put off until the thread leaves it.
std::optional<std::uint64_t> deferral_in(std::string_view chain) {
  if (chain.size() < 2 * sizeof(std::uint64_t)) return std::nullopt;
  ByteReader in(chain, chain.size() - 2 * sizeof(std::uint64_t));
  if (in.read<std::uint64_t>() != kDeferredUserContext) return std::nullopt;
  return in.read<std::uint64_t>();
}

// Takes the kernel's records in order of time, and counts each sample in its events.
class Replay {
 public:
  Replay(const Sources& sources, const EventPlan& plan, int fd)
      : events_(sources.file.header().events),
        provenance_(sources.provenance),
        namer_(sources),
        windows_(sources.file.header(), plan, namer_, provenance_.wall_time(sources.survey.first),
                 fd) {}

  void take(const Record& record) {
    if (record.type == PERF_RECORD_SAMPLE) {
      take_sample(record);
    } else if (record.type == kDeferredChainRecord) {
      take_deferred_chain(record);
    } else if (record.type == PERF_RECORD_LOST || record.type == PERF_RECORD_LOST_SAMPLES) {
      take_loss(record);
    } else {
      // What a thread has put off must be named before it ends or changes its program.
      if (record.type == PERF_RECORD_EXIT || record.type == PERF_RECORD_COMM) {
        release(events_.thread_of(record));
      }
      namer_.take(record);
    }
  }

  void finish(WallTime end, const Notices& notices, WallTime start) {
    release_all();
    windows_.finish(end, notices.dated(start));
  }

 private:
  struct Deferred {
    Record record;
    std::string body;
    std::uint64_t cookie = 0;
  };

  void take_sample(const Record& record) {
    const std::optional<Sample> sample = read_sample(record, events_);
    if (!sample) return;
    const std::optional<std::uint64_t> cookie = deferral_in(sample->chain);
    if (!cookie) return count(*sample, {});
    if (deferred_bytes_ > kMostDeferredBytes) release_all();
    deferred_[sample->tid].push_back({record, std::string(record.body), *cookie});
    deferred_bytes_ += record.body.size();
  }

  void take_deferred_chain(const Record& record) {
    ByteReader in(record.body);
    const auto cookie = in.read<std::uint64_t>();
    const std::uint64_t depth = std::min<std::uint64_t>(in.read<std::uint64_t>(), UINT16_MAX);
    release(events_.thread_of(record), cookie, in.take(depth * sizeof(std::uint64_t)));
  }

  // Samples with another cookie have lost their user frames.
  void release(std::uint32_t tid, std::uint64_t cookie = 0, std::string_view chain = {}) {
    auto waiting = deferred_.extract(tid);
    if (!waiting) return;
    for (Deferred& each : waiting.mapped()) {
      each.record.body = each.body;
      deferred_bytes_ -= each.body.size();
      if (const auto sample = read_sample(each.record, events_)) {
        count(*sample, each.cookie == cookie ? chain : "");
      }
    }
  }

  void release_all() {
    while (!deferred_.empty()) release(deferred_.begin()->first);
  }

  void take_loss(const Record& record) {
    ByteReader in(record.body);
    const std::uint64_t id = record.type == PERF_RECORD_LOST ? in.read<std::uint64_t>() : 0;
    const auto event = id != 0 ? events_.with_id(id) : events_.event_of(record);
    if (record.time != 0) windows_.advance(provenance_.wall_time(mono_from_ns(record.time)));
    windows_.add_lost(event.value_or(0), kNoCpu, in.read<std::uint64_t>());
  }

  // A sample that has read its group's counters stands for what each has counted since the last.
  void count(const Sample& sample, std::string_view deferred) {
    windows_.advance(provenance_.wall_time(mono_from_ns(sample.time)));
    const NamedSample named = namer_.name(sample, deferred);
    read_counters(sample, events_, counters_);
    if (counters_.empty()) return windows_.add(sample.event, named, sample.cpu, sample.period);
    const bool is_by_thread = events_.all()[sample.event].attr.inherit != 0;
    for (const CounterValue& counter : counters_) {
      const std::optional<std::size_t> event = events_.with_id(counter.id);
      if (!event) continue;
      const std::uint64_t before =
          std::exchange(totals_[{counter.id, is_by_thread ? sample.tid : 0}], counter.total);
      // A total that has fallen is that of a new thread with an old id.
      const std::uint64_t period = counter.total - (counter.total >= before ? before : 0);
      if (period != 0) windows_.add(*event, named, sample.cpu, period);
    }
  }

  const EventTable& events_;
  const Provenance& provenance_;
  SampleNamer namer_;
  WindowWriter windows_;
  std::vector<CounterValue> counters_;
  boost::unordered_flat_map<std::pair<std::uint64_t, std::uint32_t>, std::uint64_t> totals_;
  std::map<std::uint32_t, std::vector<Deferred>> deferred_;  // by thread
  std::size_t deferred_bytes_ = 0;
};

bool counts_from_boot(const RecordedEvent& event) {
  const bool has_date = event.attr.clockid == CLOCK_REALTIME || event.attr.clockid == CLOCK_TAI;
  return event.samples(PERF_SAMPLE_TIME) && (event.attr.use_clockid == 0 || !has_date);
}

void require_samples(const ConversionJob& job, const Header& header, const Survey& survey) {
  const auto refuse = [&](const char* cause, const char* fix) {
    throw Error("cannot read " + job.shown_path, cause, fix);
  };
  if (std::accumulate(survey.samples.begin(), survey.samples.end(), std::uint64_t{0}) != 0) {
    if (survey.last - survey.first <= kLongestRecording) return;
    refuse("it is corrupt: its records span more than the limit of a year", "");
  }
  if (header.is_of_counts) {
    refuse("perf stat made it, so it has counts and no samples", "read it with perf stat report");
  }
  if (header.has_hardware_trace) {
    refuse("it has a hardware trace and no samples",
           "make samples of it with perf inject --itrace");
  }
  refuse("perf recorded no samples in it", "record for longer, or an event that happens");
}

UniqueFd convert_file(const ConversionJob& job) {
  PerfFile file(job.path, job.salvage);
  RecordOrder order(file);
  const Survey survey = survey_records(file, order);
  const Header& header = file.header();
  require_samples(job, header, survey);

  Notices notices;
  notices.add(fmt::format("recorded by perf {}", header.perf_version),
              {{"command", fmt::format("{}", fmt::join(header.command, " "))}});
  if (file.damage()) {
    job.warn(fmt::format("read only the whole records of {}: {}", job.shown_path, *file.damage()));
    notices.add("salvaged recording", {{"reason", *file.damage()}});
  }
  if (survey.strays != 0) {
    job.warn(fmt::format("{} samples of {} are of no event that it lists", survey.strays,
                         job.shown_path));
    notices.add(fmt::format("{} samples are left out", survey.strays),
                {{"reason", "they are of no event that the file lists"}});
  }
  const Provenance provenance(
      {header.host, survey.first, survey.last, file.modified(), header.wall_minus_clock,
       counts_from_boot(header.events.all().front())},
      job.reader);
  const EventPlan plan = plan_events(header, survey, notices);

  UniqueFd recording = memory_file();
  Replay replay({file, survey, job.reader, provenance, job.ask, notices}, plan, recording.get());
  order.replay([&](const Record& record) { replay.take(record); });
  // Each sample stands for the time up to the next.
  const Nanos last_period = plan.has_cpu_time ? kSecond / plan.frequency : kMillisecond;
  replay.finish(provenance.wall_time(survey.last) + last_period, notices,
                provenance.wall_time(survey.first));
  return recording;
}

}  // namespace

UniqueFd convert(const ConversionJob& job) {
  try {
    return convert_file(job);
  } catch (const Salvageable& damage) {
    throw Error("cannot read " + job.shown_path, damage.cause(),
                "add --salvage to read the records that are whole");
  } catch (const Malformed& damage) {
    throw Error("cannot read " + job.shown_path, damage.cause());
  }
}

}  // namespace kheat::perf
