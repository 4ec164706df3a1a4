#include "tests/unit/store/store_testing.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "common/error.h"

namespace kheat {
namespace {

std::string spell_image(const Catalog& catalog, ImageId id) {
  const Image& image = catalog.images[id];
  return fmt::format("{}:{}:{}:{}:{}", name_of(image.kind), image.kernel, image.name,
                     image.build_id, image.path);
}

std::string spell_stack(const Catalog& catalog, StackId stack) {
  std::string text;
  for (; stack != kNone; stack = catalog.stacks[stack].caller) {
    const Function& function = catalog.functions[catalog.function_of(stack)];
    const Frame& frame = catalog.frames[catalog.stacks[stack].frame];
    text += fmt::format("{}/{}@{}+{}#{}:{};", spell_image(catalog, function.image), function.name,
                        function.offset, function.size, function.code, frame.offset);
    if (function.owner != kNone || function.file != kNone ||
        function.language != Language::native || frame.line != 0) {
      text += fmt::format("({} {}:{} {});", catalog.labels[function.owner],
                          catalog.labels[function.file], frame.line,
                          static_cast<int>(function.language));
    }
  }
  return text;
}

std::string spell_thread(const Catalog& catalog, ThreadId id) {
  const Thread& thread = catalog.threads[id];
  return fmt::format("{}/{}/{}/{}/{}", thread.pid, thread.tid, catalog.labels[thread.process_name],
                     catalog.labels[thread.name], catalog.labels[thread.cgroup]);
}

std::string spell_table_row(const Catalog& catalog, const TableRow& row) {
  const auto& [key, amounts] = row;
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {}", catalog.labels[key.what],
                  catalog.labels[key.subject], spell_stack(catalog, key.stack),
                  spell_thread(catalog, key.thread), spell_thread(catalog, key.waker),
                  spell_image(catalog, key.charged), key.cpu, key.flags, key.number, amounts.count,
                  amounts.total, amounts.smallest, amounts.largest);
  if (key.context != Context::user) text += fmt::format(" {}", name_of(key.context));
  for (const auto& [bucket, count] : amounts.histogram) {
    text += fmt::format(" {}={}", bucket, count);
  }
  return text;
}

// As the fixtures' listings have it.
std::string number_of(const Measure& measure) {
  const auto known = known_measures().subspan(1);
  const auto at = std::ranges::find(known, measure_named(measure.name));
  return at != known.end() ? std::to_string(at - known.begin()) : measure.name;
}

void add_trace_totals(const MeasureTable& table, Totals& totals) {
  const std::string trace = fmt::format("trace {} ", number_of(table.measure));
  totals[trace + "covered"] += table.covered.count();
  totals[trace + "cost"] += table.cost.count();
  totals[trace + "lost"] += table.lost;
  for (const TableRow& row : table.rows) {
    const std::string flags = trace + std::to_string(row.key.flags);
    totals[flags + " count"] += row.amounts.count;
    totals[flags + " total"] += row.amounts.total;
    std::uint64_t& longest = totals[flags + " longest"];
    longest = std::max<std::uint64_t>(longest, row.amounts.largest);
    for (const auto& [bucket, count] : row.amounts.histogram) {
      totals[trace + std::to_string(bucket)] += count;
    }
  }
}

}  // namespace

// In memory where that can be, since the tests commit thousands of times.
ScratchFolder::ScratchFolder() : path_(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp") {
  path_ += "/kheat store?%#-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) throw Error("cannot make " + path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::uint64_t ScratchFolder::bytes() const {
  std::uint64_t total = 0;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) total += entry.file_size();
  return total;
}

void write_whole_file(const std::string& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

std::vector<std::string> spelt_out(const Window& window) {
  const Catalog& catalog = *window.catalog;
  std::vector<std::string> lines{fmt::format(
      "{} {} {} {} {} {} {}", ns_of(window.start), ns_of(window.end), window.covered.count(),
      name_of(window.event), window.frequency, window.scoped, window.kernel_hidden)};
  if (window.rates.varies()) {
    lines.push_back(fmt::format("{} to {} Hz", window.rates.lowest, window.rates.highest));
  }
  if (window.without_nmi) lines.emplace_back("without NMI");
  for (const unsigned cpu : window.left_out) lines.push_back(fmt::format("left out {}", cpu));
  if (const auto& host = window.host) {
    lines.push_back(fmt::format("host {} {} {}", host->name, host->kernel, host->architecture));
  }
  for (const Row& row : window.rows) {
    lines.push_back(fmt::format("{} {} {} {} {} {} {} {}", spell_stack(catalog, row.stack),
                                spell_thread(catalog, row.thread),
                                spell_image(catalog, row.charged), row.cpu, name_of(row.context),
                                row.weight.samples, row.weight.value, row.weight.cycles));
  }
  for (const CpuTally& cpu : window.cpus) {
    if (cpu.missing > 0ns) {
      lines.push_back(fmt::format("missing {} {}", cpu.cpu, cpu.missing.count()));
    }
    lines.push_back(fmt::format("cpu {} {} {} {} {} {} {} {} {} {}", cpu.cpu, cpu.covered.count(),
                                cpu.steal.count(), cpu.received, cpu.idle, cpu.unseen, cpu.lost[0],
                                cpu.lost[1], cpu.lost[2], cpu.lost[3]));
  }
  for (const MeasureTable& table : window.tables) {
    const std::string trace = fmt::format("trace {} {} {} {} ", number_of(table.measure),
                                          table.covered.count(), table.cost.count(), table.lost);
    for (const TableRow& row : table.rows) lines.push_back(trace + spell_table_row(catalog, row));
  }
  std::sort(lines.begin(), lines.end());
  return lines;
}

void add_totals(const Window& window, Totals& totals) {
  const Catalog& catalog = *window.catalog;
  std::map<std::tuple<const char*, ImageId, Context>, Weight> costs;
  std::vector<ImageId> images;
  for (const Row& row : window.rows) {
    costs[{"self", catalog.image_of(row.stack), row.context}] += row.weight;
    costs[{"charged", row.charged, row.context}] += row.weight;
    images_on_stack(catalog, row.stack, images);
    for (const ImageId image : images) costs[{"total", image, row.context}] += row.weight;
    totals["stored"] += row.weight.samples;
    if (interrupt_context(catalog, row.stack)) totals["in interrupts"] += row.weight.samples;
  }
  for (const auto& [key, weight] : costs) {
    const auto& [column, image, context] = key;
    const std::string name =
        fmt::format("{} {} {}", column, catalog.images[image].name, name_of(context));
    totals[name] += weight.samples;
    totals[name + " time"] += weight.value;
    totals[name + " cycles"] += weight.cycles;
  }
  for (const CpuTally& cpu : window.cpus) {
    totals["received"] += cpu.received;
    totals["idle"] += cpu.idle;
    totals["lost"] += cpu.all_lost();
    totals["cpu " + std::to_string(cpu.cpu)] += cpu.covered.count();
  }
  totals["covered"] += window.covered.count();
  for (const MeasureTable& table : window.tables) add_trace_totals(table, totals);
}

Totals totals_of(const std::vector<WindowPtr>& windows) {
  Totals totals;
  for (const WindowPtr& window : windows) add_totals(*window, totals);
  return totals;
}

std::vector<WindowPtr> scanned(const Archive& archive, TimeRange range, const Needs& needs) {
  std::vector<WindowPtr> windows;
  archive.scan(range, needs, [&](const WindowPtr& window) {
    windows.push_back(window);
    return true;
  });
  return windows;
}

std::vector<WindowPtr> feed(Store& store, SyntheticHost& host, WallTime start, int count,
                            Nanos step, Nanos length) {
  std::vector<WindowPtr> windows;
  for (int i = 0; i < count; ++i) {
    // Windows come far faster than time passes, and a store keeps only ten minutes waiting.
    if (i > 0 && i * length / (5 * kMinute) != (i - 1) * length / (5 * kMinute)) store.flush();
    windows.push_back(store.append(host.window(start + i * step, length)));
  }
  return windows;
}

std::vector<Event> gaps_in(const Archive& archive) {
  std::vector<Event> events = archive.events(kAllTime);
  std::erase_if(events, [](const Event& event) { return event.kind != EventKind::gap; });
  return events;
}

Health health_of(const Store& store) {
  Health health;
  store.report(health);
  return health;
}

}  // namespace kheat
