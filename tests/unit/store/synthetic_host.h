#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>
#include <tuple>
#include <vector>

#include "daemon/model/catalog_builder.h"
#include "daemon/model/charging.h"
#include "daemon/model/window.h"

namespace kheat {

struct HostShape {
  unsigned cpus = 2;
  unsigned samples = 20;  // per CPU and window
  unsigned programs = 4;
  unsigned threads = 20;
  unsigned functions = 40;  // per program; the core kernel has four times as many
  unsigned stacks = 100;    // per program
  bool cycles = false;
  bool traces = false;
};

// Makes up the windows of a busy machine, the same for the same seed. Stacks are walks over a fixed
// call graph, through programs, the core kernel, modules and interrupts. Programs, stacks and call
// sites are all chosen by Zipf's law, so there are a few hot ones and a long tail.
class SyntheticHost {
 public:
  static constexpr Nanos kPeriod = kSecond / 99;

  explicit SyntheticHost(const HostShape& shape, unsigned seed = 1) : shape_(shape), random_(seed) {
    core_ = make_code(ImageKind::vmlinux, "vmlinux", 4 * shape.functions);
    softirq_ = all_.function({.image = core_.image, .name = "handle_softirqs", .offset = 64});
    for (const char* name : {"xfs", "nf_tables", "overlay", "nvme", "mlx5_core", "dm_crypt"}) {
      modules_.push_back(make_code(ImageKind::module, name, shape.functions / 3));
    }
    modules_.push_back(make_code(ImageKind::bpf, "count_packets", 2));
    libc_ = make_code(ImageKind::user, "libc.so.6", shape.functions / 3);
    for (unsigned i = 0; i < shape.programs; ++i) add_program(i);
  }

  Window window(WallTime start, Nanos length = kSecond) {
    Window made{.start = start,
                .end = start + length,
                .covered = length,
                .event = shape_.cycles ? SamplingEvent::cycles : SamplingEvent::cpu_clock,
                .frequency = 99};
    CatalogBuilder builder;
    CatalogCopier copier(all_.catalog(), builder);
    for (unsigned cpu = 0; cpu < shape_.cpus; ++cpu) sample_cpu(cpu, copier, made);
    if (shape_.traces) add_traces(builder, made);
    made.catalog = builder.finish();
    return made;
  }

 private:
  struct Code {
    ImageId image = kNone;
    std::vector<FunctionId> functions;
  };
  struct Program {
    std::vector<Row> stacks;
    std::vector<ThreadId> threads;
  };

  std::size_t zipf(std::size_t count) {
    const double rank = std::pow(static_cast<double>(count + 1), unit_(random_));
    return std::min(static_cast<std::size_t>(rank), count) - 1;
  }

  Code make_code(ImageKind kind, const std::string& name, unsigned functions) {
    static constexpr std::array kWords{
        "alloc", "buffer", "cache", "check", "commit", "copy",   "entry",  "event",
        "file",  "find",   "flush", "free",  "get",    "handle", "inode",  "insert",
        "lock",  "lookup", "map",   "node",  "packet", "page",   "parse",  "poll",
        "queue", "range",  "read",  "send",  "socket", "task",   "update", "write"};
    const auto word = [&] { return kWords.at(random_() % kWords.size()); };
    Code code{all_.image({.kind = kind,
                          .kernel = kind != ImageKind::user,
                          .name = name,
                          .build_id = fmt::format("{:016x}", random_()),
                          .path = kind == ImageKind::user ? "/usr/bin/" + name : ""})};
    std::uint64_t offset = 4096;
    for (unsigned i = 0; i < functions; ++i) {
      std::string symbol = word();
      for (int more = 0; more < 3; ++more) symbol += fmt::format("_{}", word());
      const auto size = static_cast<std::uint32_t>(256 + random_() % 1500);
      code.functions.push_back(all_.function({code.image, std::move(symbol), offset, size}));
      offset += size + random_() % 4096;
    }
    std::shuffle(code.functions.begin(), code.functions.end(), random_);
    return code;
  }

  // Each call site of a function always calls the same function. The walk ends at a call site, or
  // with `leaf` at any instruction.
  StackId walk(StackId stack, const Code& code, std::size_t depth, bool leaf) {
    std::size_t at = zipf(std::min<std::size_t>(code.functions.size(), 8));
    for (std::size_t level = 1; level <= depth; ++level) {
      const FunctionId function = code.functions[at];
      const std::size_t site = leaf && level == depth ? zipf(40) : random_() % 4 == 0 ? zipf(6) : 0;
      stack = all_.stack(
          stack, all_.frame(function, all_.catalog().functions[function].offset + 5 + 6 * site));
      at = (at * 2654435761U + site * 40503U + 1) % code.functions.size();
    }
    return stack;
  }

  Row make_stack(const Code& program) {
    const auto dice = random_() % 10;
    Row row{{.context = dice < 4 ? Context::user : dice < 9 ? Context::syscall : Context::softirq}};
    row.stack = walk(kNone, program, 4 + random_() % 12, dice < 3);
    if (dice >= 3) row.stack = walk(row.stack, libc_, 1 + random_() % 3, dice == 3);
    if (dice >= 4) row.stack = walk(row.stack, core_, 3 + random_() % 6, dice < 6);
    if (dice >= 6) row.stack = walk(row.stack, modules_[zipf(7)], 1 + random_() % 5, dice == 6);
    if (dice == 7 || dice == 8) row.stack = walk(row.stack, core_, 1 + random_() % 4, true);
    if (dice == 9) {
      row.stack = walk(all_.stack(row.stack, all_.frame(softirq_, 80)), modules_[zipf(7)],
                       1 + random_() % 5, true);
    }
    const ImageId owner = nearest_owner(all_.catalog(), row.stack);
    row.charged = owner != kNone ? owner : all_.catalog().image_of(row.stack);
    return row;
  }

  void add_program(unsigned number) {
    const std::string name = fmt::format("server-{}", number);
    const Code code = make_code(ImageKind::user, name, shape_.functions);
    Program& program = programs_.emplace_back();
    for (unsigned i = 0; i < shape_.stacks; ++i) program.stacks.push_back(make_stack(code));
    for (unsigned i = 0; i < shape_.threads / shape_.programs; ++i) {
      const std::uint32_t first = 1000 + number * shape_.threads;
      program.threads.push_back(all_.thread({first + i / 16 * 16, first + i, all_.label(name),
                                             all_.label(fmt::format("worker-{}", i % 16)),
                                             all_.label("/system.slice/" + name + ".service")}));
    }
  }

  // A CPU runs a thread for about three samples.
  void sample_cpu(std::uint16_t cpu, CatalogCopier& copier, Window& window) {
    CpuTally tally{.cpu = cpu, .covered = window.covered, .received = shape_.samples};
    std::map<std::pair<StackId, ThreadId>, Row> rows;
    const Program* program = nullptr;
    ThreadId thread = kNone;
    for (unsigned i = 0; i < shape_.samples; ++i) {
      if (const auto dice = random_() % 200; dice < 3) {
        ++(dice == 0 ? tally.lost.at(random_() % kLossCount) : tally.idle);
        continue;
      }
      if (program == nullptr || random_() % 3 == 0) {
        program = &programs_[zipf(programs_.size())];
        thread = program->threads[random_() % program->threads.size()];
      }
      const Row& sampled = program->stacks[zipf(program->stacks.size())];
      const std::uint64_t cycles = shape_.cycles ? 28'000'000 + random_() % 4'000'000 : 0;
      rows.try_emplace({sampled.stack, thread}, sampled).first->second.weight +=
          {1, shape_.cycles ? static_cast<std::int64_t>(cycles / 3) : kPeriod.count(), cycles};
    }
    for (const auto& [key, row] : rows) {
      window.rows.push_back({{copier.stack(row.stack), copier.thread(key.second),
                              copier.image(row.charged), cpu, row.context},
                             row.weight});
    }
    window.cpus.push_back(tally);
  }

  void add_traces(CatalogBuilder& builder, Window& window) {
    for (const Measure& measure : {kWaits, kVmExits}) {
      MeasureTable table{.measure = measure, .covered = window.covered, .cost = 5us, .lost = 1};
      for (const Row& row : window.rows) {
        const auto length = static_cast<std::int64_t>(1000 + random_() % 100'000);
        TableKey key{.what = builder.label(fmt::format("cause {}", zipf(5))), .thread = row.thread};
        if (measure == kWaits) {
          key.stack = row.stack;
          key.charged = row.charged;
          key.waker = window.rows[0].thread;
        } else {
          key.subject = builder.label("guest");
          key.cpu = 1 + random_() % 3;
          key.number = random_() % 50;
        }
        key.flags = random_() % 2;
        table.rows.push_back(
            {key, {2, 3 * length, length, 2 * length, {{10, 1}, {11 + zipf(4), 1}}}});
      }
      window.tables.push_back(std::move(table));
    }
  }

  HostShape shape_;
  std::mt19937_64 random_;
  std::uniform_real_distribution<double> unit_;
  CatalogBuilder all_;
  Code core_, libc_;
  std::vector<Code> modules_;
  std::vector<Program> programs_;
  FunctionId softirq_ = kNone;
};

}  // namespace kheat
