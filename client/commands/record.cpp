#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/connection/tracing.h"
#include "client/output/format.h"
#include "client/output/output.h"
#include "client/output/recording_output.h"
#include "common/recording_argument.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr Nanos kUsualTimeAhead = 10 * kSecond;

std::string recorded_so_far(const v1::RecordAnswer& progress, std::uint64_t bytes) {
  const std::string size = bytes < 1'000'000
                               ? fmt::format("{:.1f} kB", static_cast<double>(bytes) / 1e3)
                               : fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
  return fmt::format(
      "{}, {}, {}",
      format_duration(Nanos(std::llround(progress.covered_seconds() * kSecond.count()))),
      count_of(progress.samples(), "sample"), size);
}

// One line on a terminal, redrawn. It is not shown with `-- COMMAND`, whose output would mix with
// it.
class RecordProgress {
 public:
  explicit RecordProgress(const Invocation& invocation)
      : shown_(isatty(STDERR_FILENO) != 0 && invocation.workload().empty()) {}
  ~RecordProgress() { show({}); }
  RecordProgress(const RecordProgress&) = delete;
  RecordProgress& operator=(const RecordProgress&) = delete;

  void show(const std::string& line) {
    if (!shown_ || (line.empty() && width_ == 0)) return;
    const std::string text = fmt::format("\r{:{}}\r", line, std::exchange(width_, line.size()));
    std::fputs(text.c_str(), stderr);
  }

 private:
  bool shown_;
  std::size_t width_ = 0;
};

void refuse_recording_over_source(const Invocation& invocation) {
  struct stat output {};
  if (stat(invocation.value("--output").c_str(), &output) != 0) return;
  for (const std::string& argument : invocation.values("--file")) {
    const std::string path = parse_recording_argument(argument).path;
    struct stat input {};
    if (stat(path.c_str(), &input) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino) {
      throw UsageError("cannot write over " + path, "it is being read",
                       "name another file with -o");
    }
  }
}

v1::RecordRequest record_request(Invocation& invocation) {
  if (invocation.value("--output").empty()) {
    throw UsageError("record needs a file to write", "", "add -o FILE");
  }
  refuse_recording_over_source(invocation);
  auto request = invocation.request<v1::RecordRequest>();
  if (invocation.number("--frequency") == 0U) throw UsageError("--frequency cannot be zero");
  // A private daemon is started at that rate in the first place.
  if (!invocation.has("--standalone")) {
    request.set_frequency(invocation.number("--frequency").value_or(0));
  }
  request.set_window_ns(invocation.duration("--window").value_or(0ns).count());
  for (const std::string& trace : invocation.values("--trace")) request.add_traces(trace);
  // A recording keeps every event that is on.
  request.mutable_events()->Swap(request.mutable_filter()->mutable_events());
  request.mutable_filter()->clear_measure();
  const bool turns_on = !request.traces().empty() || !request.events().empty();
  const bool burst = request.frequency() != 0 || request.window_ns() != 0;

  v1::Range& range = *request.mutable_range();
  if ((burst || (turns_on && !invocation.recorded())) && range.ByteSizeLong() == 0) {
    range.set_for_ns(kUsualTimeAhead.count());
  }
  if (!burst) return request;
  if (range.until_finished()) range.clear_since_unix_ns();
  invocation.hold_workload();
  return request;
}

int run_record(Invocation& invocation) {
  const v1::RecordRequest request = record_request(invocation);
  RecordingOutput output(invocation.value("--output"));
  v1::RecordAnswer answer;
  try {
    RecordProgress progress(invocation);
    invocation.connection();
    if (!invocation.workload().empty()) {
      start_traces(invocation, {request.traces().begin(), request.traces().end()});
    }
    progress.show("Recording. Ctrl-C ends it.");
    invocation.stream(request, answer, [&] {
      output.add(answer);
      progress.show(
          fmt::format("Recording: {}. Ctrl-C ends it.", recorded_so_far(answer, output.size())));
      if (answer.notice().empty()) return;
      progress.show({});
      tell(printable(answer.notice()));
    });
  } catch (const Error&) {
    if (output.has_samples()) tell("The recording ends early, but what it holds can be read.");
    throw;
  }
  if (!output.has_samples()) {
    throw Error("there is nothing to record", "nothing was sampled in that range",
                "kheat events lists starts, stops and gaps");
  }
  output.finish();
  const std::string path = invocation.value("--output");
  tell(fmt::format("Wrote {}: {}.", path == "-" ? "the recording" : printable(path),
                   recorded_so_far(answer, output.size())));
  return invocation.workload_status();
}

}  // namespace

Command record_command() {
  return {
      .name = "record",
      .summary = "Save samples to a file, to read anywhere with --file",
      .details =
          "Saves a past range, the next --for, or the life of a command, whose exit status it "
          "passes on. The default is the last 10 s. Ctrl-C ends it and leaves a valid file.\n\n"
          "With --frequency or --window it is a burst: the service runs a second sampler for at "
          "most 2 minutes, by default 10 s, which history and alerts do not see. Only root may "
          "ask for one.",
      .takes = kRange | kFilters | kWorkload,
      .options =
          {{"--output", "FILE", "where to save it; - is standard output", {}, 'o'},
           {"--trace",
            "NAME",
            "also trace this meanwhile",
            {"latency", "irq", "kvm", "locks"},
            0,
            true},
           {"--event", "NAME", "also count this perf event or tracepoint meanwhile", {}, 'e', true},
           {"--frequency", "HZ", "samples per second and CPU, for a burst or with --standalone"},
           {"--window", "LENGTH", "a burst's time resolution, from 10ms to 1s"}},
      .examples = {{"kheat record --since 02:55 --until 03:10 -o night.kheat", "keep an incident"},
                   {"kheat record -o build.kheat -- make -j8", "the machine while a command runs"},
                   {"sudo kheat record --frequency 999 --window 100ms --for 5s -o burst.kheat",
                    "a closer look, without a restart"}},
      .run = run_record,
  };
}

}  // namespace kheat
