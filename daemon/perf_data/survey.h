#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/helper/protocol/messages.h"
#include "daemon/perf_data/format/record_order.h"

namespace kheat::perf {

// The core kernel or a module, as perf listed it when it began.
struct KernelMapping {
  std::string path;  // "[kernel.kallsyms]_text", a module's file, or "[module]"
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::uint64_t label_address = 0;  // of the label that the core kernel's path ends in
  std::string build_id;
};

// What the first reading of a file finds: all that must be known before its first sample is named.
struct Survey {
  std::vector<std::uint64_t> samples;  // by event
  std::uint64_t strays = 0;            // samples of events that the file does not list
  // Of the records, on the recording's clock.
  MonoTime first = MonoTime::max();
  MonoTime last{};
  bool has_idle_samples = false;
  // How fast the CPUs ran, by the pace of the samples of cycles. 0 if too few show it.
  double cycles_per_nanosecond = 0;
  std::vector<KernelMapping> kernel;
  // The files that each path stood for, and when each was last mapped.
  std::map<std::string, std::map<user::FileId, MonoTime>, std::less<>> files;
};

// Also completes the file's header. Throws Malformed.
Survey survey_records(PerfFile& file, RecordOrder& order);

// As kheat spells it. It is made from the event's numbers where the file has no name.
std::string name_of(const RecordedEvent& event);
bool counts_cycles(const RecordedEvent& event);

}  // namespace kheat::perf
