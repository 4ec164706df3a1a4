#include "daemon/model/bounds.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstddef>

namespace kheat {
namespace {

// A runtime that is named in full still has a few stubs that nothing lists.
constexpr double kShareOfUnnamedJit = 0.05;

// By Bound.
constexpr auto kBoundTexts = std::to_array<BoundText>({
    {"history_keep", "history.keep", "Older history was deleted for its age.",
     "Raise history.keep to keep more."},
    {"history_size", "history.max_size", "Older history was deleted to make room.",
     "Raise history.max_size to keep more."},
    {"tree_size", "", "The tree has too many branches to rank the lightest, which are left out.",
     "Narrow it with a filter or a shorter range."},
    {"unwind_table_size", "user_stacks.table_size",
     "have truncated user stacks, for want of room for unwind tables.",
     "Raise user_stacks.table_size."},
    {"unwind_table_count", "",
     "have truncated user stacks, since more than 8,192 programs and libraries, or 32,768 copies "
     "of them, were in use.",
     "No setting lifts that."},
    {"user_stack_depth", "", "have user stacks deeper than 256 frames, and lack the outer ones.",
     "No setting lifts that."},
    {"kernel_stack_depth", "",
     "have kernel stacks deeper than 127 frames, and lack the outer ones.",
     "No setting lifts that."},
    {"perf_stack_depth", "kernel.perf_event_max_stack",
     "have stacks that the kernel cut at its limit on frames.",
     "Stop kheatd, raise the sysctl kernel.perf_event_max_stack, and start it again."},
    {"stack_room", "sampling.table_rows",
     "kept only 8 user frames, since the table of stacks was nearly full.",
     "Raise sampling.table_rows."},
    {"process_mappings", "",
     "have [unknown] user frames, since their process has too many executable mappings to follow.",
     "No setting lifts that."},
    {"process_count", "",
     "have [unknown] user frames, since there were too many processes and mappings to follow.",
     "No setting lifts that."},
    {"process_records", "",
     "have [unknown] user frames, since the kernel dropped its records of what processes mapped.",
     "No setting lifts that."},
    {"file_size", "",
     "lack names and callers in a file that takes more than 20 s or 1 GiB to read, or 256 MiB to "
     "index.",
     "kheat status names the last such file."},
    {"symbol_memory", "",
     "lack names, since the files in use have more than 2,048 indexes of symbols, or 512 MiB.",
     "No setting lifts that."},
    {"perf_map_size", "", "lack names in generated code, since a perf map has too many entries.",
     "Have the runtime list fewer functions."},
    {"history_detail", "history.max_size", "Finer windows of this range were deleted to make room.",
     "Raise history.max_size to keep them longer."},
    {"history_rows", "", "have [other] for callers, function or process: history folds light rows.",
     "A shorter or more recent range has more detail."},
    // Every short profile from a cold start has a few percent of these.
    {"unwind_table_absent", "",
     "have truncated user stacks, in files that were new to kheatd or that it could not read.",
     "A new file's stacks are whole once it has been sampled.", 0.2},
    {"newer_format", "", "are of a kind that only a newer kheat knows, and are in no row.",
     "Upgrade kheat to see them."},
    {"counter_starved", "",
     "are missing, since the cycles counter was not running: the CPUs were busier than shown.",
     "When that lasts, kheatd changes to cpu-clock, and kheat status says why.", kShareThatHurts,
     true},
    {"jit_other", "", "lack names in generated code.",
     "If its runtime can write a perf map, /tmp/perf-PID.map, turn that on.", kShareOfUnnamedJit},
    {"jit_java", "", "lack names in code that a JVM generated.",
     "Run java with -XX:+PreserveFramePointer, and `jcmd PID Compiler.perfmap` once it is warm.",
     kShareOfUnnamedJit},
    {"jit_node", "", "lack names in code that Node generated.",
     "Run node with --perf-basic-prof --interpreted-frames-native-stack.", kShareOfUnnamedJit},
    {"jit_deno", "", "lack names in code that Deno generated.",
     "Run deno with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack.",
     kShareOfUnnamedJit},
    {"jit_bun", "", "lack names in code that Bun generated.",
     "BUN_JSC_useJITDump=1 names it in a jitdump file, which perf reads and kheat does not.",
     kShareOfUnnamedJit},
    {"jit_dotnet", "", "lack names in code that .NET generated.",
     "Start the program with DOTNET_PerfMapEnabled=1.", kShareOfUnnamedJit},
    {"jit_erlang", "", "lack names in code that Erlang generated.", "Run erl with +JPperf true.",
     kShareOfUnnamedJit},
    {"jit_luajit", "", "lack names in code that LuaJIT generated.",
     "Build LuaJIT with -DLUAJIT_USE_PERFTOOLS.", kShareOfUnnamedJit},
    {"jit_wasmtime", "", "lack names in code that Wasmtime generated.",
     "Run wasmtime with --profile=perfmap.", kShareOfUnnamedJit},
    {"jit_ruby", "", "lack names in code that Ruby generated.",
     "Run ruby 3.3 or later with --yjit-perf.", kShareOfUnnamedJit},
    {"jit_php", "", "lack names in code that PHP generated.", "Set opcache.jit_debug=16.",
     kShareOfUnnamedJit},
    {"jit_julia", "", "lack names in code that Julia generated.",
     "ENABLE_JITPROFILING=1 names it in a jitdump file, which perf reads and kheat does not.",
     kShareOfUnnamedJit},
    {"jit_postgresql", "", "lack names in code that PostgreSQL generated.",
     "jit_profiling_support = on names it in a jitdump file, which perf reads and kheat does not.",
     kShareOfUnnamedJit},
    {"runtime_refused", "",
     "have native frames only, since kheat cannot read their Python, Java or Node.",
     "kheat status names the process and the reason."},
    {"script_names", "",
     "have [unknown] script frames, whose code was gone or too new for kheatd to read it in time.",
     "Code that keeps running has names from the next second on.", kShareOfUnnamedJit},
    {"perf_kernel_symbols", "",
     "have vmlinux+offset frames, and interrupts are not told apart, since no symbols are known to "
     "be of the recorded kernel.",
     "Read the file as root where it was recorded, or put the vmlinux of that build in "
     "KHEAT_DEBUG_PATH. kheat events has the details."},
    {"perf_kernel_hidden", "",
     "have [unknown] kernel frames, since the kernel hid its addresses from perf record.",
     "Record as root, with kernel.kptr_restrict at 1 or 0."},
    {"perf_module_symbols", "",
     "have module+offset frames, since no symbols are known to be of the recorded module.",
     "Put the .ko file of that build in KHEAT_DEBUG_PATH, or read the file as root with that "
     "build loaded. kheat events has the details."},
    {"perf_modules_changed", "",
     "have [unknown] frames, since modules were loaded or unloaded during the recording, and perf "
     "does not note which.",
     "kheat record follows modules as they come and go."},
    {"perf_unlisted_code", "",
     "have [unknown] kernel frames, in code that the file does not list, such as a module that was "
     "loaded after perf began.",
     "kheat record names such code."},
    {"perf_file_absent", "",
     "have file+offset frames, since the recorded build of a program or library is not here.",
     "Unpack the result of perf archive in ~/.debug, or put the file in KHEAT_DEBUG_PATH. kheat "
     "events lists the files."},
    {"perf_build_id_absent", "",
     "have file+offset frames, since perf noted no build-id, and the file here is not known to be "
     "the one that ran.",
     "Record with --buildid-mmap. kheat events lists the files."},
    {"perf_mapping_absent", "",
     "have [unknown] user frames, since perf has no record of what was mapped there.",
     "If perf record lost records, give it a larger --mmap-pages."},
    {"perf_no_callers", "",
     "have no callers, so they are charged to the code that ran, and interrupts are not told "
     "apart.",
     "Record with -g or --call-graph dwarf."},
    {"perf_stack_copy", "",
     "have truncated user stacks, since perf copied too little of the stack.",
     "Record with --call-graph dwarf,65528."},
    {"perf_foreign_stack", "",
     "have no user callers, since their stacks are of another architecture, or of 32-bit code.",
     "Convert a 64-bit recording on its own architecture: kheat record --file perf.data -o FILE."},
    {"perf_module_id_absent", "",
     "have module+offset frames, since perf noted no build-id for the module, and the load that it "
     "recorded is not known to be here.",
     "Record with --buildid-mmap, or read the file as root on that boot, before the module is "
     "unloaded."},
});

}  // namespace

const BoundText& text_of(Bound bound) { return kBoundTexts.at(static_cast<std::size_t>(bound)); }

double share_hurt(Bound bound, double samples, double stored) {
  return samples / (text_of(bound).never_taken ? stored + samples : std::max(stored, samples));
}

std::optional<Bound> bound_numbered(std::uint64_t number) {
  if (number >= kBoundTexts.size()) return std::nullopt;
  return static_cast<Bound>(number);
}

std::string describe(Bound bound, std::optional<double> share) {
  const BoundText& text = text_of(bound);
  const std::string lead = share ? fmt::format("{:.0f}% of samples ", 100 * *share) : "";
  return fmt::format("{}{} {}", lead, text.effect, text.remedy);
}

}  // namespace kheat
