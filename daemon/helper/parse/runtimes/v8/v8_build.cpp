// Which V8 a file is, and where a process has it.

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/defined_symbols.h"
#include "daemon/helper/parse/runtimes/v8/builtins.h"
#include "daemon/helper/parse/runtimes/v8/v8.h"

namespace kheat::user::v8 {
namespace {

// clang-format off
constexpr std::array kVersions{
    Version{.major = 11, .minor = 3,
            .code_deoptimization = 16, .code_positions = 24, .code_flags = 48, .code_size = 56,
            .bytecode_positions = 32,
            .scope_flags = 12, .scope_locals = 32,
            .metadata_heap = 16, .isolate_scripts = 0x1b20},
    Version{.major = 12, .minor = 4,
            .code_deoptimization = 8, .code_positions = 16, .code_flags = 48, .code_size = 52,
            .bytecode_positions = 24,
            .scope_flags = 12, .scope_locals = 32,
            .metadata_heap = 24, .isolate_scripts = 0x1c70,
            .translations = {"5333213432103311111111111111111101111121", 12, 0}},
    Version{.major = 13, .minor = 6,
            .code_deoptimization = 8, .code_positions = 16, .code_flags = 52, .code_size = 56,
            .bytecode_positions = 24,
            .scope_flags = 8, .scope_locals = 48, .scope_range = 32,
            .page_metadata = 8, .metadata_heap = 64, .isolate_scripts = 0x2548,
            .translations = {"643321343331003311101111111111111111101111121", 14, 4}},
};
// clang-format on

// The numbers that V8 publishes for debuggers.
class DebugConstants {
 public:
  explicit DebugConstants(const ElfFile& file)
      : file_(file), symbols_(defined_symbols(file, "v8dbg_")) {}

  bool empty() const { return symbols_.empty(); }
  bool has_missed() const { return has_missed_; }

  // A field's name ends with its type, which versions spell differently, so this takes a prefix.
  std::optional<std::uint16_t> find(std::string_view prefix) const {
    const std::string name = fmt::format("v8dbg_{}", prefix);
    const auto found = symbols_.lower_bound(name);
    if (found == symbols_.end() || !found->first.starts_with(name)) return std::nullopt;
    return ByteReader(file_.bytes_at(found->second.address)).read<std::uint16_t>();
  }

  // The first that the file has.
  std::uint16_t need(std::string_view prefix, std::string_view older = {}) {
    std::optional<std::uint16_t> value = find(prefix);
    if (!value && !older.empty()) value = find(older);
    has_missed_ = has_missed_ || !value;
    return value.value_or(0);
  }

 private:
  const ElfFile& file_;
  DefinedSymbols symbols_;
  bool has_missed_ = false;
};

std::string_view bytes_of_symbol(const ElfFile& file, std::string_view name) {
  const DefinedSymbols symbols = defined_symbols(file, name);
  const auto found = symbols.find(name);
  if (found == symbols.end()) return {};
  return file.bytes_at(found->second.address).substr(0, found->second.size);
}

Types types_of(DebugConstants& constants) {
  // V8 has moved arrays out of its ordinary heap step by step. Deoptimization data went last.
  const bool is_protected = constants.find("type_TrustedWeakFixedArray__").has_value();
  return {.shared = constants.need("type_SharedFunctionInfo__"),
          .scope = constants.need("type_ScopeInfo__"),
          .script = constants.need("type_Script__"),
          .debug_info = constants.need("type_DebugInfo__"),
          .code = constants.need("type_Code__"),
          .bytecode = constants.need("type_BytecodeArray__"),
          .interpreter_data = constants.need("type_InterpreterData__"),
          .list = constants.need("type_WeakArrayList__"),
          .weak_array = constants.need("type_WeakFixedArray__"),
          .bytes = constants.need("type_TrustedByteArray__", "type_ByteArray__"),
          .deoptimization = constants.need(
              is_protected ? "type_ProtectedFixedArray__" : "type_TrustedFixedArray__",
              "type_FixedArray__"),
          .deoptimization_bytes =
              constants.need(is_protected ? "type_TrustedByteArray__" : "type_ByteArray__"),
          .literals = constants.need("type_TrustedWeakFixedArray__", "type_WeakFixedArray__")};
}

std::uint16_t element_offset(std::uint16_t index) {
  return static_cast<std::uint16_t>(V8_ARRAY_DATA + 8 * index);
}

Build build_of(const Version& version, DebugConstants& constants) {
  constexpr std::string_view kWrapped = "DeoptimizationDataWrappedSharedFunctionInfoIndex";
  return {
      .layout = {.function_shared = constants.need("class_JSFunction__shared__"),
                 .shared_script = constants.need("class_SharedFunctionInfo__script"),
                 .shared_literal_id =
                     static_cast<__u16>(constants.need("class_SharedFunctionInfo__flags__") + 4),
                 .stream_header = constants.need("class_InstructionStream__instruction_start__"),
                 .code_deoptimization = version.code_deoptimization,
                 .code_flags = version.code_flags,
                 .code_size = version.code_size,
                 .deoptimization_shared = element_offset(
                     constants.need(kWrapped, "DeoptimizationDataSharedFunctionInfoIndex")),
                 .wraps_shared = constants.find(kWrapped).has_value(),
                 .baseline_kind = constants.need("CodeKindBaseline")},
      .major = version.major,
      .minor = version.minor,
      .types = types_of(constants),
      .shared_scope = constants.need("class_SharedFunctionInfo__name_or_scope_info__"),
      .bytecode_data = constants.need("class_BytecodeArray__data__"),
      .deoptimization_literals =
          element_offset(constants.need("DeoptimizationDataLiteralArrayIndex")),
      .deoptimization_inlinings =
          element_offset(constants.need("DeoptimizationDataInliningPositionsIndex"))};
}

// Checks the table and the walker's own constants against what this build publishes.
bool agrees_with(const Version& version, const DebugConstants& constants) {
  const std::initializer_list<std::pair<std::string_view, int>> expected{
      {"class_Code__flags__", version.code_flags},
      {"class_Code__instruction_size__", version.code_size},
      {"class_Code__instruction_start__", V8_CODE_START},
      {"class_Code__deoptimization_data__", version.code_deoptimization},
      {"class_Code__source_position_table__", version.code_positions},
      {"class_FixedArray__data__", V8_ARRAY_DATA},
      {"class_Script__eval_from_shared", V8_SCRIPT_ID + 8},
      {"class_Script__compiled_lazy_function_positions__", 96},
      {"CodeKindFieldMask", V8_CODE_KIND_MASK},
      {"off_fp_function", static_cast<std::uint16_t>(-16)},
      {"off_fp_bytecode_offset", static_cast<std::uint16_t>(-40)}};
  return std::all_of(expected.begin(), expected.end(), [&](const auto& each) {
    return constants.find(each.first).value_or(each.second) == each.second;
  });
}

void locate_builtins(const ElfFile& file, const FileFunctions& functions, const Builtins& builtins,
                     Build& build) {
  build.layout.builtins_start = builtins.start;
  build.layout.builtins_size = builtins.end - builtins.start;
  build.layout.builtins_first_word = ByteReader(builtins.code).read<__u64>();
  for (const CodeSymbol& function : functions.all()) {
    if (function.name != "Builtins_InterpreterEntryTrampolineForProfiling") continue;
    build.layout.copied_interpreter = function.start;
  }
  const std::string_view sizes =
      bytes_of_symbol(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
  if (sizes.size() > build.bytecode_sizes.size()) return;
  std::copy(sizes.begin(), sizes.end(), build.bytecode_sizes.begin());
  build.bytecodes = static_cast<std::uint16_t>(sizes.size() / 3);
}

}  // namespace

const Version* find_version(int major, int minor) {
  for (const Version& version : kVersions) {
    if (version.major == major && version.minor == minor) return &version;
  }
  return nullptr;
}

std::optional<RuntimeFile> recognise(const ElfFile& file, const FileFunctions& functions) {
  if (!exports_debug_constants(file)) return std::nullopt;
  DebugConstants constants(file);
  if (constants.empty()) return std::nullopt;
  const int major =
      ByteReader(bytes_of_symbol(file, "_ZN2v88internal7Version6major_E")).read<int>();
  const int minor =
      ByteReader(bytes_of_symbol(file, "_ZN2v88internal7Version6minor_E")).read<int>();
  RuntimeFile found{.version = fmt::format("V8 {}.{}", major, minor)};
  const Version* version = find_version(major, minor);
  if (file.machine() != EM_X86_64) {
    found.refusal = "kheat reads JavaScript frames only on x86-64";
  } else if (version == nullptr) {
    found.refusal = "kheat knows V8 11.3, 12.4 and 13.6, which are in Node.js 20, 22 and 24";
  } else if (constants.find("TaggedSize") != 8) {
    found.refusal = "this build compresses pointers";
  }
  if (!found.refusal.empty()) return found;

  Build build = build_of(*version, constants);
  const std::optional<Builtins> builtins = find_builtins(file);
  if (constants.has_missed() || !agrees_with(*version, constants) || !builtins) {
    found.refusal = "this build is not laid out as others of its version";
    return found;
  }
  locate_builtins(file, functions, *builtins, build);
  found.facts = bytes_of_struct(build);
  return found;
}

RuntimeAttached attach(std::string_view facts, std::uint64_t load_bias,
                       const ProcessMemory& memory) {
  auto build = struct_in<Build>(facts);
  v8_layout& layout = build.layout;
  layout.builtins_start += load_bias;
  if (layout.copied_interpreter != 0) layout.copied_interpreter += load_bias;
  expect_in_memory(memory.word(layout.builtins_start) == layout.builtins_first_word,
                   "the builtins are elsewhere");
  return {.layout = bytes_of_struct(layout), .state = bytes_of_struct(build)};
}

}  // namespace kheat::user::v8
