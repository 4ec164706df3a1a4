// make_history DIR week|brief
//
// Fills DIR with the history of a busy host with 64 CPUs, up to the last whole minute, and prints
// its times as JSON. Its load follows the time of day. It was down for three hours, had a storm of
// BPF loads, and for 40 minutes a module called "spinner" took 24 CPUs, which raised an alert.
//
// `week` has every tier as full as it gets. `brief` has three days, with the minutes of two hours
// and the seconds of five minutes.
#include <fmt/format.h>

#include <cstdio>
#include <numbers>

#include "daemon/alerts/alert_file.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/store.h"
#include "tests/history/generated.h"

namespace kheat::made_history {
namespace {

constexpr int kLoadLevels = 10;
constexpr int kSpinningCpus = 24;

struct Story {
  TimeRange all, incident, outage;
  WallTime storm;
};

Work work_of(const Row& row, CatalogBuilder& builder) {
  static const std::map<std::string, std::pair<Subsystem, std::string_view>> of_payers{
      {"vmlinux", {Subsystem::memory, "read"}},
      {"xfs", {Subsystem::filesystem, "write"}},
      {"overlay", {Subsystem::filesystem, "read"}},
      {"nvme", {Subsystem::block, "fsync"}},
      {"dm_crypt", {Subsystem::block, "write"}}};
  const auto found = of_payers.find(builder.catalog().images[row.charged].name);
  const auto [subsystem, call] = found != of_payers.end()
                                     ? found->second
                                     : std::pair(Subsystem::network, std::string_view("sendmsg"));
  return {subsystem, kNone, builder.label(is_interrupt(row.context) ? "[soft interrupt]" : call)};
}

void add_spinner(Window& window, CatalogBuilder& builder) {
  const ImageId core = builder.image({ImageKind::vmlinux, true, "vmlinux"});
  const ImageId module = builder.image({ImageKind::module, true, "spinner"});
  StackId stack = kNone;
  for (const auto& [image, name] : {std::pair(core, "ret_from_fork"),
                                    {core, "kthread"},
                                    {module, "spinner_thread"},
                                    {module, "spinner_poll"}}) {
    stack = builder.stack(stack, builder.frame(builder.function({image, name, 64, 32}), 70));
  }
  const LabelId name = builder.label("spinnerd");
  const Nanos time = kSpinningCpus * window.covered;
  window.rows.push_back(
      {{stack, builder.thread({.process_name = name, .cgroup = builder.label("/")}), module,
        kAnyCpu, Context::kthread,
        builder.work({Subsystem::drivers, kNone, builder.label("[kernel thread]")})},
       {static_cast<std::uint64_t>(time / SyntheticHost::kPeriod), time.count()}});
}

// The same stacks at this share of their weight, with subsystems, and the rest of the time idle.
Window varied(Window window, double load, bool spinning) {
  CatalogBuilder builder;
  CatalogCopier copier(*window.catalog, builder);
  for (Row& row : window.rows) {
    row.stack = copier.stack(row.stack);
    row.thread = copier.thread(row.thread);
    row.charged = copier.image(row.charged);
    row.work = in_kernel(row.context) ? builder.work(work_of(row, builder)) : kNone;
    row.weight.samples = std::llround(static_cast<double>(row.weight.samples) * load);
    row.weight.value =
        static_cast<std::int64_t>(row.weight.samples) * SyntheticHost::kPeriod.count();
  }
  std::erase_if(window.rows, [](const Row& row) { return row.weight.empty(); });
  if (spinning) add_spinner(window, builder);
  std::uint64_t busy = 0;
  for (const Row& row : window.rows) busy += row.weight.samples;
  for (CpuTally& cpu : window.cpus) {
    cpu.lost = {};
    cpu.idle = cpu.received - std::min(cpu.received, busy / window.cpus.size());
  }
  window.catalog = builder.finish();
  return window;
}

// From 0 in the small hours to kLoadLevels - 1 in the afternoon, and at its highest in the last
// hour.
int level_at(WallTime time, const Story& story) {
  if (time >= round_down(story.all.to - kHour - kMinute, 10 * kMinute)) return kLoadLevels - 1;
  const double day = ratio((time.time_since_epoch() - 3 * kHour) % kDay, kDay);
  const double wobble = 0.08 * std::sin(to_seconds(time.time_since_epoch()) / 1700);
  const double share = 0.45 - 0.37 * std::cos(2 * std::numbers::pi * day) + wobble;
  return static_cast<int>(share * kLoadLevels);
}

void fill_rollups(Database& database, const Tier& tier, std::span<const PackedBlock> minutes,
                  Nanos over, const Story& story) {
  const Nanos length = tier.resolution.window;
  const auto variant = [&](int level, bool spinning) {
    const PackedBlock block = rolled_up(tier, minutes.subspan(level % minutes.size()),
                                        static_cast<int>(length / kMinute));
    const Window window =
        varied(decode_windows(open_block(block.data)).at(0), (level + 1.0) / kLoadLevels, spinning);
    return pack_windows(tier, {{std::make_shared<const Window>(window)}}, Summary::include);
  };
  std::map<std::pair<int, bool>, PackedBlock> variants;
  fill(database, {round_down(story.all.to - over, 10 * kMinute), story.all.to}, length,
       [&](WallTime at) -> const PackedBlock* {
         if (at >= story.outage.from && at < story.outage.to) return nullptr;
         const bool spinning = at >= story.incident.from && at < story.incident.to;
         const std::pair key(spinning ? 4 : level_at(round_down(at, 10 * kMinute), story),
                             spinning);
         if (!variants.contains(key)) variants[key] = variant(key.first, spinning);
         return &variants[key];
       });
}

void write_events(Database& database, const Story& story) {
  std::vector<Event> events{{story.incident.from, EventKind::load, "spinner", ImageKind::module},
                            {story.incident.to, EventKind::unload, "spinner", ImageKind::module},
                            {.time = story.outage.from,
                             .kind = EventKind::gap,
                             .name = "samples",
                             .duration = story.outage.to - story.outage.from,
                             .details = {{"reason", "the host was down"}}}};
  for (int i = 0; i < 120; ++i) {
    events.push_back(
        {story.storm + i * kMinute, EventKind::load, fmt::format("probe_{}", i), ImageKind::bpf});
  }
  std::ranges::sort(events, {}, &Event::time);
  const auto block = std::make_shared<PackedBlock>(PackedBlock{encode_events(1, events)});
  database.write({{block}}, {}, story.all.to);
}

void write_alert(const std::string& directory, TimeRange incident) {
  v1::AlertFile file;
  file.set_last_id(1);
  v1::Alert& alert = *file.add_entries()->mutable_alert();
  alert.set_id(1);
  alert.set_rule("hot-module");
  alert.set_module("spinner");
  alert.set_kind("module");
  alert.set_state("resolved");
  alert.set_severity("warning");
  alert.set_summary(fmt::format("spinner uses {}% of one CPU", 100 * kSpinningCpus));
  alert.set_started_unix_ns(ns_of(incident.from));
  alert.set_fired_unix_ns(ns_of(incident.from + 5 * kSecond));
  alert.set_ended_unix_ns(ns_of(incident.to));
  save_alert_file(directory, file);
}

void make(const std::string& directory, bool week) {
  SyntheticHost host(kBusyHost);
  std::vector<PackedBlock> seconds;
  std::vector<PackedBlock> minutes;
  for (int i = 0; i < (week ? kLoadLevels : 1); ++i) {
    seconds.push_back(minute_of([&](WallTime at) { return varied(host.window(at), 1, false); },
                                WallTime(i * kMinute)));
    minutes.push_back(rolled_up(kTiers[1], {&seconds.back(), 1}, 1));
  }

  const WallTime end = round_down(wall_now(), kMinute);
  const WallTime hour = round_down(end, kHour);
  // A little under a week, so that none of it expires while it is in use.
  const Nanos length = week ? 7 * kDay - 30 * kMinute : 3 * kDay;
  const Story story{{round_down(end - length, 10 * kMinute), end},
                    {hour - 55 * kHour + 10 * kMinute, hour - 55 * kHour + 50 * kMinute},
                    {hour - 33 * kHour, hour - 30 * kHour},
                    hour - 14 * kHour};
  open_store({.state_dir = directory});
  Database database;
  database.open(directory + "/history.db", true);
  fill_rollups(database, kTiers[2], minutes, length, story);
  fill_rollups(database, kTiers[1], minutes, week ? kDay : 2 * kHour, story);
  fill(database,
       {round_down(end - (week ? kHour : 5 * kMinute), week ? 10 * kMinute : kMinute), end},
       kMinute,
       [&](WallTime at) { return &seconds[at.time_since_epoch() / kMinute % seconds.size()]; });
  write_events(database, story);
  write_alert(directory, story.incident);

  const auto json = [](TimeRange range) {
    return fmt::format(R"(["{}", "{}"])", format_rfc3339(range.from), format_rfc3339(range.to));
  };
  fmt::print(R"({{"all": {}, "incident": {}, "outage": {}}})", json(story.all),
             json(story.incident), json(story.outage));
}

}  // namespace
}  // namespace kheat::made_history

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  kheat::made_history::make(argv[1], std::string_view(argv[2]) == "week");
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
