// What kheat-helper reads: users' files, machine code and the memory of runtimes. Also what kheatd
// reads of the helper's answers.
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/text.h"
#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/disassembler.h"
#include "daemon/helper/parse/elf/copied_text.h"
#include "daemon/helper/parse/elf/demangle.h"
#include "daemon/helper/parse/elf/kernel_file.h"
#include "daemon/helper/parse/elf/survey.h"
#include "daemon/helper/parse/elf/unlisted_functions.h"
#include "daemon/helper/parse/elf/unpack.h"
#include "daemon/helper/parse/perf_map.h"
#include "daemon/helper/parse/runtimes/hotspot/compiled_code.h"
#include "daemon/helper/parse/runtimes/hotspot/hotspot.h"
#include "daemon/helper/parse/runtimes/hotspot/vm_state.h"
#include "daemon/helper/parse/runtimes/python/python.h"
#include "daemon/helper/parse/runtimes/v8/builtins.h"
#include "daemon/helper/parse/runtimes/v8/functions.h"
#include "daemon/helper/parse/runtimes/v8/position_tables.h"
#include "daemon/helper/parse/source_frames.h"
#include "daemon/helper/parse/source_lines.h"
#include "daemon/helper/protocol/wire.h"
#include "daemon/isa/isa.h"
#include "daemon/isa/leaf.h"
#include "daemon/model/kept_code_blob.h"
#include "tests/fuzz/inputs.h"

namespace kheat::fuzz {
namespace {

using namespace user;  // NOLINT(google-build-using-namespace)

constexpr std::uint64_t kCodeAddress = 0x1000;

void read_index(std::string_view bytes) {
  const FileIndex index(bytes);
  index.checksum_matches();
  index.address_of(kCodeAddress);
  for (const CodeSegment& segment : index.segments()) {
    const IndexedFunction* function = index.function_at(segment.address + segment.size / 2);
    if (function != nullptr) printable(index.name_of(*function));
  }
  if (index.has_runtime()) index.runtime();
}

// Symbols, PLT stubs, .eh_frame, .debug_frame, Go's table, and the marks of runtimes.
void index_file(std::string_view input) {
  survey_bytes(input, nullptr);
  const ElfFile elf(input);
  const UniqueFd file = file_with(input);
  try_each([&] { kernel_file_code(elf); },
           [&] { offset_of_copy(elf, file.get(), {.end = input.size()}); });
  const UniqueFd index = memory_file();
  write_index(index.get(), index_elf(elf, nullptr));
  const MappedBytes written(index.get());
  require(FileIndex(written.bytes()).checksum_matches());
  read_index(written.bytes());
}

void read_dwarf(std::string_view input) {
  const ElfFile elf(input);
  const FileFunctions functions(elf, nullptr);
  const auto main = std::ranges::find(functions.all(), "main", &CodeSymbol::name);
  if (main == functions.all().end()) return;
  const auto size = static_cast<std::uint32_t>(std::min<std::uint64_t>(main->size, 64));
  code::LocatingJob job{.image = {.kind = static_cast<std::uint8_t>(ImageKind::user),
                                  .function = "main",
                                  .offset = main->start,
                                  .size = size},
                        .functions = {{"main", main->start, size}}};
  std::vector<code::Instruction> instructions;
  for (std::uint32_t at = 0; at < size; at += 4) {
    job.functions[0].sites.push_back(main->start + at);
    instructions.push_back({at, 4});
  }
  const UniqueFd file = file_with(input);
  try_each([&] { code::locate_in_dwarf(file.get(), job); },
           [&] { code::lines_from_dwarf(file.get(), job.image, instructions); });
}

void trace_code(std::string_view input) {
  std::vector<UnwindRow> rows;
  append_guessed_rows({.start = kCodeAddress, .size = input.size()}, input, rows);
  append_plain_rows(kCodeAddress, input, rows);
  v8::trace_builtin(kCodeAddress, input, rows);
  std::vector<CodeSymbol> functions;
  append_traced_functions(input, kCodeAddress, true, functions);
  std::vector<std::uint64_t> targets;
  append_call_targets(input, kCodeAddress, targets);
  find_plt_stubs(input, kCodeAddress);
}

void keep_and_list_code(std::string_view input) {
  static const code::Disassembler disassembler(false);
  const auto blanking = static_cast<isa::Blanking>(input.size() % 3);
  for (const isa::InstructionSet* set : {&isa::kX86, &isa::kArm64}) {
    const code::KeptCode kept =
        set->keep_code(std::string(input), kCodeAddress, blanking,
                       [](std::uint64_t address) { return std::string(address % 2, 'f'); });
    require(kept.bytes.size() <= input.size());
    disassembler.disassemble(kept);
  }
  const isa::CodeAt code_at = [&](std::uint64_t address) {
    return input.substr(std::min<std::uint64_t>(address - kCodeAddress, input.size()));
  };
  for (const isa::LeafRules* rules : {&isa::x86::kLeafRules, &isa::arm64::kLeafRules}) {
    examine_leaf(*rules, code_at, kCodeAddress, input.size() % 2 != 0);
    rules->follows_a_call(code_at, kCodeAddress + input.size());
  }
}

// A recording may hold any blob.
void list_stored_code(std::string_view input) {
  static const google::protobuf::LogSilencer silence;
  static const code::Disassembler disassembler(true);
  if (const auto kept = code::from_blob(input)) {
    code::lines_from_btf(kept->lines, disassembler.disassemble(*kept));
  }
}

// An input is an object's description, and also the memory that the object is in.
void read_object(Language language, const std::string& state, std::string_view input) {
  const UniqueFd memory = file_with(input);
  read_in_memory({.language = static_cast<std::uint8_t>(language),
                  .state = state,
                  .objects = {ByteReader(input).read<script_object>()}},
                 ProcessMemory(memory.get()));
}

void read_python(std::string_view input) {
  const unsigned minor = 9 + static_cast<std::uint8_t>(input.back()) % 6;
  python_lines(minor, input, 1);
  if (const auto layout = python_layout_of(minor, (input.back() & 0x80) != 0)) {
    read_object(Language::python, bytes_of_struct(PythonBuild{*layout, minor}), input);
  }
}

// A process decides its own layout, so that is the end of the input.
template <typename State>
State state_in(std::string_view input) {
  return ByteReader(input, input.size() - std::min(input.size(), sizeof(State))).read<State>();
}

void read_java_tables(std::string_view input) {
  const unsigned version = input.size() % 2 == 0 ? 17 : 21;
  java_function_name(input, "run");
  JavaMethod method;
  try_each([&] { method.lines = java_lines(VmStream(input, version)); });
  interpreted_code(method);
  ByteReader reader(input);
  DebugInfo info{.version = version, .method = 1, .metadata = {1, 2, 3}};
  const auto count = reader.read<std::uint8_t>();
  info.is_complete = count >= 128;
  for (std::uint32_t index = 0, position = 0; index < count % 16U; ++index) {
    const auto [step, scope] = reader.read<std::array<std::uint8_t, 2>>();
    info.points.push_back({position += step, scope, step % 2 == 0});
  }
  info.scopes = input;
  compiled_code(info, [&](std::uint64_t) -> const JavaMethod& { return method; });
}

void read_java_memory(std::string_view input) {
  const UniqueFd memory = file_with(input);
  const std::string facts = bytes_of_struct(state_in<HotSpotBuild>(input));
  auto state = state_in<HotSpotState>(input);
  state.layout.symbol_length %= 7;  // attach_hotspot() refuses more
  try_each([&] { read_object(Language::java, bytes_of_struct(state), input); },
           [&] { attach_hotspot(facts, 0, ProcessMemory(memory.get())); });
}

void read_v8_tables(std::string_view input) {
  const v8::TranslationFormat& format = v8::find_version(13, 6)->translations;
  const std::vector<std::uint8_t> sizes(input.begin(), input.end());
  try_each([&] { v8::source_positions(input); }, [&] { v8::baseline_offsets(input, input, sizes); },
           [&] { v8::maglev_calls(input, format); },
           [&] { v8::translated_frames(input, static_cast<std::uint8_t>(input.back()), format); },
           [&] { v8::LineCounts(input).saved(); });
}

void read_v8_memory(std::string_view input) {
  const UniqueFd file = file_with(input);
  const ProcessMemory memory(file.get());
  auto build = state_in<v8::Build>(input);
  build.major = 13;
  build.minor = 6;
  try_each([&] { v8::Heap(memory).text(ByteReader(input).read<v8::Tagged>()); },
           [&] { read_object(Language::javascript, bytes_of_struct(build), input); });
}

void read_messages(std::string_view input) {
  if (const auto request = decode_request(input)) require(encode(*request).size() == input.size());
  if (const auto reply = decode_reply(input)) require(encode(*reply).size() == input.size());
  from_wire<KernelFileCode>(input);
}

}  // namespace

std::map<std::string_view, Entry> entries() {
  return {{"elf", index_file},
          {"dwarf", read_dwarf},
          {"index", read_index},
          {"compressed", [](std::string_view input) { unpack(input); }},
          {"demangle", [](std::string_view input) { demangle(input, 1000); }},
          {"perf_map", [](std::string_view input) { parse_perf_map(input); }},
          {"frame_tracers", trace_code},
          {"instructions", keep_and_list_code},
          {"stored_code", list_stored_code},
          {"python", read_python},
          {"java_tables", read_java_tables},
          {"java_memory", read_java_memory},
          {"v8_tables", read_v8_tables},
          {"v8_memory", read_v8_memory},
          {"helper_messages", read_messages}};
}

}  // namespace kheat::fuzz
