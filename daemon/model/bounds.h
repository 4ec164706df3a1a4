#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kheat {

// A limit of kheat's own that can leave an answer incomplete. Code that meets one counts the
// affected samples in Window::bounds; answers and status then report it, with no code for that
// particular bound. The numbers are stored in history.
enum class Bound : std::uint8_t {
  history_keep = 0,
  history_size = 1,
  tree_size = 2,
  unwind_table_size = 3,
  unwind_table_count = 4,
  user_stack_depth = 5,
  kernel_stack_depth = 6,
  perf_stack_depth = 7,
  stack_room = 8,
  process_mappings = 9,
  process_count = 10,
  process_records = 11,
  file_size = 12,
  symbol_memory = 13,
  perf_map_size = 14,
  history_detail = 15,
  history_rows = 16,
  unwind_table_absent = 17,
  newer_format = 18,
  counter_starved = 19,
  // Generated code that has no names, by the runtime that made it.
  jit_other = 20,
  jit_java = 21,
  jit_node = 22,
  jit_deno = 23,
  jit_bun = 24,
  jit_dotnet = 25,
  jit_erlang = 26,
  jit_luajit = 27,
  jit_wasmtime = 28,
  jit_ruby = 29,
  jit_php = 30,
  jit_julia = 31,
  jit_postgresql = 32,
  runtime_refused = 33,
  script_names = 34,
  // What a perf.data file lacks, or the machine that reads it.
  perf_kernel_symbols = 35,
  perf_kernel_hidden = 36,
  perf_module_symbols = 37,
  perf_modules_changed = 38,
  perf_unlisted_code = 39,
  perf_file_absent = 40,
  perf_build_id_absent = 41,
  perf_mapping_absent = 42,
  perf_no_callers = 43,
  perf_stack_copy = 44,
  perf_foreign_stack = 45,
  perf_module_id_absent = 46,
};

// Below this share of the samples, a bound changes no conclusion, and only JSON has it.
inline constexpr double kShareThatHurts = 0.01;

struct BoundText {
  std::string_view name;     // for programs: "history_keep"
  std::string_view setting;  // what lifts it: "history.keep"; empty if nothing does
  std::string_view effect;   // a sentence; after "12% of samples", if the bound counts samples
  std::string_view remedy;   // a sentence
  double least_share = kShareThatHurts;
  bool never_taken = false;  // the samples that it counts are in no row, and are part of `unseen`
};

const BoundText& text_of(Bound bound);

// The share that a bound's samples have of all that are or should be in rows.
double share_hurt(Bound bound, double samples, double stored);

// Nothing for a number that a later release has added.
std::optional<Bound> bound_numbered(std::uint64_t number);

// What the bound did and how to lift it. `share` is that of the samples, where it counts them.
std::string describe(Bound bound, std::optional<double> share = std::nullopt);

}  // namespace kheat
