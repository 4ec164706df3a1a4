#include "daemon/perf_data/format/records.h"

#include <algorithm>
#include <bit>

#include "common/text.h"
#include "daemon/base/byte_reader.h"

namespace kheat::perf {
namespace {

constexpr std::uint64_t kWord = sizeof(std::uint64_t);
constexpr std::uint64_t kCounterTimes =
    PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
constexpr std::uint64_t kCounterExtras = PERF_FORMAT_ID | kReadsLostCount;

// A count that is too large takes more than any record has, and does not overflow.
std::string_view take_array(ByteReader& in, std::uint64_t count, std::uint64_t each) {
  return in.take(std::min<std::uint64_t>(count, UINT32_MAX) * each);
}

void skip_words(ByteReader& in, std::uint64_t present) { in.skip(std::popcount(present) * kWord); }

std::string_view take_counters(ByteReader& in, std::uint64_t format) {
  const std::string_view from = in.rest();
  const std::uint64_t count = (format & PERF_FORMAT_GROUP) != 0 ? in.read<std::uint64_t>() : 1;
  skip_words(in, format & kCounterTimes);
  take_array(in, count, (1 + std::popcount(format & kCounterExtras)) * kWord);
  return from.substr(0, from.size() - in.rest().size());
}

std::string_view take_calls(ByteReader& in, std::uint64_t kinds) {
  const auto count = in.read<std::uint64_t>();
  skip_words(in, kinds & PERF_SAMPLE_BRANCH_HW_INDEX);
  const std::string_view entries = take_array(in, count, kBranchEntrySize);
  if ((kinds & kHasBranchCounters) != 0) take_array(in, count, kWord);
  return (kinds & PERF_SAMPLE_BRANCH_CALL_STACK) != 0 ? entries : std::string_view();
}

void read_stack_copy(ByteReader& in, Sample& sample) {
  const std::string_view room = in.take(in.read<std::uint64_t>());
  if (room.empty()) return;
  sample.stack = room.substr(0, in.read<std::uint64_t>());
  sample.stack_is_cut = sample.stack.size() == room.size();
}

// The fields from the user's registers on. A later kernel may flag more registers in the ABI's
// word, and then what follows cannot be found.
void read_user_state(ByteReader& in, const RecordedEvent& event, Sample& sample) {
  if (event.samples(PERF_SAMPLE_REGS_USER)) {
    const auto abi = in.read<std::uint64_t>();
    if (abi > PERF_SAMPLE_REGS_ABI_64) return;
    sample.registers_abi = abi;
    if (abi != 0) {
      sample.registers = take_array(in, std::popcount(event.attr.sample_regs_user), kWord);
    }
  }
  if (event.samples(PERF_SAMPLE_STACK_USER)) read_stack_copy(in, sample);
  if (!event.samples(PERF_SAMPLE_CGROUP)) return;
  if (event.samples(PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT)) in.skip(kWord);
  skip_words(in, event.attr.sample_type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
  if (event.samples(PERF_SAMPLE_REGS_INTR)) {
    const auto abi = in.read<std::uint64_t>();
    if (abi > PERF_SAMPLE_REGS_ABI_64) return;
    if (abi != 0) skip_words(in, event.attr.sample_regs_intr);
  }
  skip_words(in, event.attr.sample_type & PERF_SAMPLE_PHYS_ADDR);
  sample.cgroup = in.read<std::uint64_t>();
}

}  // namespace

std::optional<Sample> read_sample(const Record& record, const EventTable& events) {
  const std::optional<std::size_t> number = events.event_of(record);
  if (!number) return std::nullopt;
  const RecordedEvent& event = events.all()[*number];
  const perf_event_attr& attr = event.attr;
  Sample sample{.event = *number, .mode = record.mode(), .time = record.time};
  ByteReader in(record.body);
  std::uint64_t id = event.samples(PERF_SAMPLE_IDENTIFIER) ? in.read<std::uint64_t>() : 0;
  if (event.samples(PERF_SAMPLE_IP)) sample.ip = in.read<std::uint64_t>();
  if (event.samples(PERF_SAMPLE_TID)) {
    sample.pid = in.read<std::uint32_t>();
    sample.tid = in.read<std::uint32_t>();
  }
  if (event.samples(PERF_SAMPLE_TIME)) in.skip(kWord);
  if (event.samples(PERF_SAMPLE_ADDR)) in.skip(kWord);
  if (event.samples(PERF_SAMPLE_ID)) id = in.read<std::uint64_t>();
  if (event.samples(PERF_SAMPLE_STREAM_ID)) in.skip(kWord);
  if (event.samples(PERF_SAMPLE_CPU)) {
    sample.cpu = static_cast<std::uint32_t>(in.read<std::uint64_t>());
  } else if (id != 0) {
    sample.cpu = events.cpu_of(id);
  }
  if (event.samples(PERF_SAMPLE_PERIOD)) {
    sample.period = in.read<std::uint64_t>();
  } else if (attr.freq == 0) {
    sample.period = attr.sample_period;
  }
  if (event.samples(PERF_SAMPLE_READ)) sample.counters = take_counters(in, attr.read_format);
  if (event.samples(PERF_SAMPLE_CALLCHAIN)) {
    sample.chain = take_array(in, in.read<std::uint64_t>(), kWord);
  }
  if (event.samples(PERF_SAMPLE_RAW)) in.skip(in.read<std::uint32_t>());
  if (event.samples(PERF_SAMPLE_BRANCH_STACK)) {
    sample.calls = take_calls(in, attr.branch_sample_type);
  }
  read_user_state(in, event, sample);
  if (!in.sound()) throw Malformed("a sample is shorter than its fields");
  return sample;
}

void read_counters(const Sample& sample, const EventTable& events,
                   std::vector<CounterValue>& into) {
  into.clear();
  const std::uint64_t format = events.all()[sample.event].attr.read_format;
  if (sample.counters.empty() || (format & PERF_FORMAT_ID) == 0) return;
  ByteReader in(sample.counters);
  const bool is_group = (format & PERF_FORMAT_GROUP) != 0;
  if (is_group) {
    in.skip(kWord);
    skip_words(in, format & kCounterTimes);
  }
  while (!in.done()) {
    const auto total = in.read<std::uint64_t>();
    if (!is_group) skip_words(in, format & kCounterTimes);
    into.push_back({in.read<std::uint64_t>(), total});
    skip_words(in, format & kReadsLostCount);
  }
}

Mapping read_mapping(const Record& record) {
  ByteReader in(record.body);
  Mapping mapping{.pid = in.read<std::uint32_t>()};
  in.skip(sizeof(std::uint32_t));
  mapping.start = in.read<std::uint64_t>();
  mapping.size = in.read<std::uint64_t>();
  mapping.file_offset = in.read<std::uint64_t>();
  mapping.is_code = (record.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
  if (record.type == PERF_RECORD_MMAP2) {
    if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      const std::uint32_t size = in.read<std::uint32_t>() & 0xffU;
      mapping.build_id = build_id_text(in.take(kLongestRecordedBuildId).substr(0, size));
    } else {
      mapping.device_major = in.read<std::uint32_t>();
      mapping.device_minor = in.read<std::uint32_t>();
      mapping.inode = in.read<std::uint64_t>();
      mapping.generation = in.read<std::uint64_t>();
    }
    in.skip(kWord);  // protection and flags
  }
  mapping.path = in.text();
  if (!in.sound()) throw Malformed("a mapping's record is shorter than its fields");
  return mapping;
}

std::string build_id_text(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos ? "" : to_hex(bytes);
}

}  // namespace kheat::perf
