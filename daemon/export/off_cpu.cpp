#include "common/error.h"
#include "daemon/export/export.h"
#include "daemon/model/traced.h"
#include "daemon/query/engine/wait_selection.h"
#include "daemon/query/traces/trace_views.h"

namespace kheat {
namespace {

// Shows the waits of another archive as its samples, so that every exporter can draw them.
class WaitsAsSamples : public Archive {
 public:
  WaitsAsSamples(const Archive& archive, const WaitSelection& selection, bool all)
      : archive_(archive), selection_(selection), all_(all) {}

  std::optional<TimeRange> extent() const override { return archive_.extent(); }
  Resolution resolution(TimeRange range) const override { return archive_.resolution(range); }
  std::vector<Event> events(TimeRange range) const override { return archive_.events(range); }
  std::optional<std::string> blob(BlobId id) const override { return archive_.blob(id); }
  std::map<std::string, std::string> origin() const override { return archive_.origin(); }

  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override {
    archive_.scan(range, {.threads = true, .step = needs.step}, [&](const WindowPtr& window) {
      for (const TimedTable& table : window->traces) {
        if (table.trace == Trace::waits) return visit(shown_as_samples(*window, table));
      }
      return true;
    });
  }

 private:
  WindowPtr shown_as_samples(const Window& window, const TimedTable& table) const {
    Window shown{.start = window.start,
                 .end = window.end,
                 .covered = table.covered,
                 .scoped = window.scoped,
                 .kernel_hidden = window.kernel_hidden,
                 .catalog = window.catalog};
    CpuTally tally{.cpu = kAnyCpu};
    for (const auto& [key, timing] : table.rows) {
      if (key.stack == kNone || (!all_ && selection_.is_idle(key, *window.catalog))) continue;
      const bool unfinished = (key.flags & kWaitOngoing) != 0 && selection_.is_last(window);
      const std::uint64_t count = unfinished ? 1 : timing.count;
      shown.rows.push_back(
          {{key.stack, key.thread,
            key.charged != kNone ? key.charged : window.catalog->image_of(key.stack),
            static_cast<std::uint16_t>(key.cpu), Context::syscall},
           {count, timing.total.count()}});
      tally.received += count;
    }
    tally.received += table.lost;
    tally.lost[static_cast<std::size_t>(Loss::row_table_full)] = table.lost;
    shown.cpus.push_back(tally);
    return std::make_shared<const Window>(std::move(shown));
  }

  const Archive& archive_;
  const WaitSelection& selection_;
  bool all_;
};

}  // namespace

v1::ExportAnswer off_cpu_view(const v1::OffCpuRequest& request, const QueryInput& input) {
  const WaitSelection selection(input, request.filter());
  if (selection.scanned().tracing.seconds() == 0 && input.range.from < input.range.to) {
    throw Error("waits were not traced in this range", "they are traced only while someone asks",
                "use --for, or set always = [\"latency\"] under [trace] in kheatd's configuration");
  }
  const WaitsAsSamples waits(input.archive, selection, request.all());
  v1::ExportRequest plain;
  *plain.mutable_filter() = request.filter();
  plain.set_format(request.format());
  plain.set_title(request.title());
  return export_view(plain, {waits, input.range, input.loaded_images, input.cancelled},
                     {.measure = Measure::waiting});
}

}  // namespace kheat
