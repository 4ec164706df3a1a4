// Which CPython a file is, and where a process has it.

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/defined_symbols.h"
#include "daemon/helper/parse/runtimes/python/python.h"

namespace kheat::user {
namespace {

constexpr unsigned kReleaseCandidate = 0xc;
constexpr unsigned kLeastJumpsToColdPart = 16;

struct PythonVersion {
  unsigned minor = 0;  // 0: before 3.9
  bool is_early = false;
};

// Py_Version came with 3.11. Earlier versions show in the functions that they added.
PythonVersion python_version_of(const ElfFile& file) {
  const DefinedSymbols symbols = defined_symbols(file, "Py");
  if (const auto version = symbols.find("Py_Version"); version != symbols.end()) {
    const auto number = ByteReader(file.bytes_at(version->second.address)).read<std::uint32_t>();
    return {number >> 24U == 3 ? number >> 16U & 0xffU : 0,
            (number >> 4U & 0xfU) < kReleaseCandidate};
  }
  if (symbols.contains("PyAIter_Check")) return {10};
  return {symbols.contains("PyCMethod_New") ? 9U : 0U};
}

// From 3.13, _PyRuntime starts with a table of offsets, which follow the size of the C library's
// locks and may move in any release. False if the table makes no sense.
bool take_published_offsets(std::string_view table, unsigned minor, python_layout& layout) {
  const auto at = [&](unsigned word) { return ByteReader(table, 8ULL * word).read<__u64>(); };
  const unsigned thread = minor == 13 ? 20 : 23;
  layout.interpreters = at(5);
  layout.interpreter_next = static_cast<__u16>(at(8));
  layout.interpreter_threads = static_cast<__u16>(at(9));
  layout.thread_frame = static_cast<__u16>(at(thread + 3));
  layout.thread_id = static_cast<__u16>(at(thread + 4));
  return table.starts_with("xdebugpy") && (at(8) | at(9)) >> 16U == 0 &&
         at(thread + 1) == offsetof(python_thread_links, next) &&
         at(thread + 2) == offsetof(python_thread_links, interpreter) &&
         at(thread + 3) < at(thread + 4) && at(thread + 4) < PYTHON_THREAD_BYTES;
}

// GCC moves the unlikely paths of the loop into a function of their own, which has no name in a
// stripped file. It is the one that the loop's conditional jumps lead to. arm64's do not reach.
const CodeSymbol* cold_part_of(const ElfFile& file, const FileFunctions& functions,
                               const DefinedSymbol& loop) {
  if (file.machine() != EM_X86_64) return nullptr;
  const std::string_view code = file.bytes_at(loop.address).substr(0, loop.size);
  const std::vector<CodeSymbol>& all = functions.all();
  std::map<const CodeSymbol*, unsigned> jumps;
  const CodeSymbol* cold = nullptr;
  unsigned most = kLeastJumpsToColdPart;
  for (std::size_t at = 0; at + 6 <= code.size(); ++at) {
    if (code[at] != '\x0f' || (static_cast<unsigned char>(code[at + 1]) & 0xf0U) != 0x80) continue;
    const std::uint64_t target = loop.address + at + 6 + ByteReader(code, at + 2).read<int>();
    const auto holder = std::ranges::partition_point(
        all, [&](const CodeSymbol& function) { return function.start + function.size <= target; });
    if (holder == all.end() || holder->start > target || holder->start == loop.address) continue;
    if (++jumps[&*holder] <= most) continue;
    cold = &*holder;
    ++most;
  }
  return cold;
}

void locate_python_code(const ElfFile& file, const FileFunctions& functions,
                        const DefinedSymbol& loop, python_layout& layout) {
  layout.text_start = layout.loop_start = loop.address;
  layout.text_end = layout.loop_end = loop.address + loop.size;
  for (const CodeSegment& segment : file.code_segments()) {
    layout.text_start = std::min<__u64>(layout.text_start, segment.address);
    layout.text_end = std::max<__u64>(layout.text_end, segment.address + segment.size);
  }
  if (const CodeSymbol* cold = cold_part_of(file, functions, loop)) {
    layout.cold_start = cold->start;
    layout.cold_end = cold->start + cold->size;
  }
}

}  // namespace

std::optional<RuntimeFile> recognise_python(const ElfFile& file, const FileFunctions& functions) {
  const DefinedSymbols symbols = defined_symbols(file, "_Py");
  const auto loop = symbols.find("_PyEval_EvalFrameDefault");
  const auto runtime = symbols.find("_PyRuntime");
  if (loop == symbols.end()) return std::nullopt;
  const auto [minor, is_early] = python_version_of(file);
  const std::string_view table =
      runtime != symbols.end() ? file.bytes_at(runtime->second.address) : "";
  const bool free_threaded = minor >= 13 && ByteReader(table, 16).read<std::uint64_t>() != 0;
  RuntimeFile found{
      .version = minor == 0 ? "CPython before 3.9"
                            : fmt::format("CPython 3.{}{}", minor, free_threaded ? "t" : "")};
  std::optional<python_layout> layout = python_layout_of(minor, free_threaded);
  if (!layout || is_early) {
    found.refusal = "kheat knows the releases from 3.9 to 3.14";
  } else if (runtime == symbols.end() ||
             (minor >= 13 && !take_published_offsets(table, minor, *layout))) {
    found.refusal = "this build is not laid out as others of its version";
  } else {
    layout->interpreters += runtime->second.address;
    locate_python_code(file, functions, loop->second, *layout);
    found.facts = bytes_of_struct(PythonBuild{*layout, minor});
  }
  return found;
}

// Nothing is read, so a process is attached however early it is met.
RuntimeAttached attach_python(std::string_view facts, std::uint64_t load_bias,
                              const ProcessMemory& /*memory*/) {
  auto build = struct_in<PythonBuild>(facts);
  python_layout& layout = build.layout;
  for (__u64* address :
       {&layout.interpreters, &layout.text_start, &layout.text_end, &layout.loop_start,
        &layout.loop_end, &layout.cold_start, &layout.cold_end}) {
    *address += load_bias;
  }
  return {.layout = bytes_of_struct(layout), .state = bytes_of_struct(build)};
}

}  // namespace kheat::user
