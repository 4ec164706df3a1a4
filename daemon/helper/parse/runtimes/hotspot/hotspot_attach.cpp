#include <elf.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "daemon/helper/parse/elf/defined_symbols.h"
#include "daemon/helper/parse/runtimes/hotspot/hotspot.h"
#include "daemon/helper/parse/runtimes/hotspot/vm_state.h"

namespace kheat::user {
namespace {

// The tables do not describe frames, streams or machine code, so each version needs a test.
constexpr std::array<std::uint64_t, 4> kJavaVersions{11, 17, 21, 25};
constexpr std::uint64_t kMostVmFlags = 8192;

// From "OpenJDK 64-Bit Server VM (17.0.15+6) for linux-amd64 JRE (17.0.15+6), built on". 0 if the
// file has no such text.
std::uint64_t java_version_in(std::string_view constants) {
  constexpr std::string_view kBefore = " JRE (";
  const std::size_t at = constants.find(kBefore);
  if (at == std::string_view::npos) return 0;
  std::string_view version = constants.substr(at + kBefore.size(), 16);
  if (version.starts_with("1.")) version.remove_prefix(2);
  return parse_integer<std::uint64_t>(version.substr(0, version.find_first_not_of("0123456789")))
      .value_or(0);
}

bool is_vm_flag_set(std::string_view name, const VmTables& tables, const ProcessMemory& memory) {
  const std::uint64_t count = memory.word(tables.address({"JVMFlag::numFlags"}));
  expect_in_memory(count <= kMostVmFlags, "there are too many flags");
  const std::uint16_t stride = tables.size("JVMFlag");
  const std::uint16_t name_at = tables.offset({"JVMFlag::_name"});
  const std::string flags =
      memory.bytes(memory.word(tables.address({"JVMFlag::flags"})), count * stride);
  for (std::size_t at = 0; at < flags.size(); at += stride) {
    const auto text = field_in<std::uint64_t>(flags, at + name_at);
    if (text == 0 || memory.text(text, 256) != name) continue;
    const auto value = field_in<std::uint64_t>(flags, at + tables.offset({"JVMFlag::_addr"}));
    return memory.read<std::uint8_t>(value) != 0;
  }
  return false;
}

void find_code_heaps(const VmTables& tables, const ProcessMemory& memory, hotspot_layout& layout) {
  layout.code_cache = {memory.word(tables.address({"CodeCache::_low_bound"})),
                       memory.word(tables.address({"CodeCache::_high_bound"}))};
  const std::uint64_t list = memory.word(tables.address({"CodeCache::_heaps"}));
  const auto count = memory.read<std::uint32_t>(
      list + tables.offset({"GrowableArrayBase::_len", "GenericGrowableArray::_len"}));
  if (count > HOTSPOT_HEAPS) throw UnknownVm("it has too many code heaps");
  const std::uint64_t heaps = memory.word(list + tables.offset({"GrowableArray<int>::_data"}));
  const std::uint16_t low = tables.offset({"VirtualSpace::_low_boundary"});
  const std::uint16_t high = tables.offset({"VirtualSpace::_high_boundary"});
  for (std::uint64_t index = 0; index < count; ++index) {
    const std::uint64_t heap = memory.word(heaps + index * 8);
    const std::uint64_t code = heap + tables.offset({"CodeHeap::_memory"});
    layout.heaps[index] = {{memory.word(code + low), memory.word(code + high)},
                           memory.word(heap + tables.offset({"CodeHeap::_segmap"}) + low)};
    layout.segment_bits =
        memory.read<std::uint8_t>(heap + tables.offset({"CodeHeap::_log2_segment_size"}));
  }
}

void find_blob_fields(const VmTables& tables, hotspot_layout& layout) {
  layout.block_bytes = tables.size("HeapBlock");
  layout.block_used = tables.offset({"HeapBlock::Header::_used"});
  const auto in_block = [&](VmTables::Names names) {
    const std::size_t at = std::size_t{layout.block_bytes} + tables.offset(names);
    if (at >= HOTSPOT_HEADER_BYTES) throw UnknownVm("its compiled methods have too large a header");
    layout.header_bytes = std::max(layout.header_bytes, static_cast<__u16>(at / 8 * 8 + 8));
    return static_cast<__u16>(at);
  };
  layout.blob_name = in_block({"CodeBlob::_name"});
  layout.blob_size = in_block({"CodeBlob::_size"});
  layout.blob_header_size = in_block({"CodeBlob::_header_size"});
  layout.blob_frame_words = in_block({"CodeBlob::_frame_size"});
  layout.nmethod_bytes = tables.size("nmethod");
  layout.nmethod_method = in_block({"nmethod::_method", "CompiledMethod::_method"});
  layout.nmethod_id = in_block({"nmethod::_compile_id"});
  layout.nmethod_stubs = in_block({"nmethod::_stub_offset"});
  layout.nmethod_original_pc = in_block({"nmethod::_orig_pc_offset"});
  layout.has_deopt_offsets = tables.has("nmethod::_deopt_handler_offset") ? 1 : 0;
  layout.nmethod_deopt =
      in_block({"nmethod::_deopt_handler_offset", "CompiledMethod::_deopt_handler_begin"});
  layout.nmethod_handle_deopt =
      in_block({"nmethod::_deopt_mh_handler_offset", "CompiledMethod::_deopt_mh_handler_begin"});
}

void find_method_fields(const VmTables& tables, HotSpotState& state) {
  hotspot_layout& layout = state.layout;
  layout.method_body = tables.offset({"Method::_constMethod"});
  layout.body_bytes = tables.size("ConstMethod");
  layout.body_pool = tables.offset({"ConstMethod::_constants"});
  layout.body_code_size = tables.offset({"ConstMethod::_code_size"});
  layout.body_name = tables.offset({"ConstMethod::_name_index"});
  state.body_words = tables.offset({"ConstMethod::_constMethod_size"});
  state.body_flags = tables.offset({"ConstMethod::_flags._flags", "ConstMethod::_flags"});
  layout.pool_bytes = tables.size("ConstantPool");
  layout.pool_cache = tables.offset({"ConstantPool::_cache"});
  layout.pool_holder = tables.offset({"ConstantPool::_pool_holder"});
  layout.class_name = tables.offset({"Klass::_name"});
  layout.symbol_length = tables.offset({"Symbol::_length"});
  layout.symbol_text = tables.offset({"Symbol::_body"});
  if (tables.has("ConstantPool::_source_file_name_index")) {
    layout.pool_file = tables.offset({"ConstantPool::_source_file_name_index"});
  } else {
    layout.class_file = tables.offset({"InstanceKlass::_source_file_name_index"});
  }
  const unsigned count = tables.offset({"Symbol::_hash_and_refcount", "Symbol::_refcount"});
  if (count > 6 || layout.symbol_length > 6) throw UnknownVm("its symbols have too large a header");
  layout.symbol_mask = ~(0xffffULL << count * 8);
}

void find_debug_fields(const VmTables& tables, HotSpotState& state) {
  state.blob_oop_maps = tables.offset({"CodeBlob::_oop_maps"});
  state.nmethod_points = tables.offset({"nmethod::_scopes_pcs_offset"});
  state.point_bytes = tables.size("PcDesc");
  state.point_pc = tables.offset({"PcDesc::_pc_offset"});
  state.point_scope = tables.offset({"PcDesc::_scope_decode_offset"});
  if (tables.has("nmethod::_immutable_data")) {
    state.blob_code = tables.offset({"CodeBlob::_code_offset"});
    state.nmethod_scopes = tables.offset({"nmethod::_scopes_data_offset"});
    state.immutable_data = tables.offset({"nmethod::_immutable_data"});
    state.immutable_bytes = tables.offset({"nmethod::_immutable_data_size"});
    state.mutable_data = tables.offset({"CodeBlob::_mutable_data"});
    state.mutable_bytes = tables.offset({"CodeBlob::_mutable_data_size"});
    state.relocation_bytes = tables.offset({"CodeBlob::_relocation_size"});
  } else {
    state.blob_code = tables.offset({"CodeBlob::_code_begin"});
    state.nmethod_scopes = tables.offset({"CompiledMethod::_scopes_data_begin"});
    state.nmethod_metadata = tables.offset({"nmethod::_metadata_offset"});
    state.nmethod_points_end = tables.offset({"nmethod::_dependencies_offset"});
  }
}

void find_thread_fields(const VmTables& tables, hotspot_layout& layout) {
  layout.threads =
      tables.address({"ThreadsSMRSupport::_java_thread_list", "Threads::_thread_list"});
  if (tables.has("ThreadsSMRSupport::_java_thread_list")) {
    layout.list_length = tables.offset({"ThreadsList::_length"});
    layout.list_threads = tables.offset({"ThreadsList::_threads"});
  } else {
    layout.thread_next = tables.offset({"JavaThread::_next"});
  }
  layout.thread_anchor = tables.offset({"JavaThread::_anchor"});
  layout.thread_stack_base = tables.offset({"JavaThread::_stack_base"});
  layout.thread_stack_size = tables.offset({"JavaThread::_stack_size"});
  layout.wrapper_anchor = tables.offset({"JavaCallWrapper::_anchor"});
}

HotSpotState survey_vm(const VmTables& tables, const ProcessMemory& memory) {
  HotSpotState state;
  hotspot_layout& layout = state.layout;
  // The heaps and the flags are settled before the interpreter is generated.
  survey_generated_code(tables, memory, layout);
  find_code_heaps(tables, memory, layout);
  find_blob_fields(tables, layout);
  find_method_fields(tables, state);
  find_debug_fields(tables, state);
  find_thread_fields(tables, layout);
  // Shenandoah does not count its collections in every version.
  if (!is_vm_flag_set("UseShenandoahGC", tables, memory)) {
    layout.collections = memory.word(tables.address({"Universe::_collectedHeap"})) +
                         tables.offset({"CollectedHeap::_total_collections"});
  }
  return state;
}

}  // namespace

std::optional<RuntimeFile> recognise_hotspot(const ElfFile& file,
                                             const FileFunctions& /*functions*/) {
  const std::string_view names = file.content(file.section(".dynstr"));
  if (names.find("gHotSpotVMStructs") == std::string_view::npos) return std::nullopt;
  const DefinedSymbols symbols = defined_symbols(file, "gHotSpotVM");
  if (!symbols.contains("gHotSpotVMStructs")) return std::nullopt;
  bool has_all = true;
  const auto exported = [&](const std::string& name) -> std::uint64_t {
    const auto found = symbols.find("gHotSpotVM" + name);
    has_all = has_all && found != symbols.end();
    return has_all ? found->second.address : 0;
  };
  const HotSpotBuild build{
      .version = java_version_in(file.content(file.section(".rodata"))),
      .fields = {exported("Structs"), exported("StructEntryArrayStride"),
                 exported("StructEntryFieldNameOffset"), exported("StructEntryOffsetOffset")},
      .types = {exported("Types"), exported("TypeEntryArrayStride"),
                exported("TypeEntryTypeNameOffset"), exported("TypeEntrySizeOffset")},
      .field_type = exported("StructEntryTypeNameOffset"),
      .field_is_static = exported("StructEntryIsStaticOffset"),
      .field_address = exported("StructEntryAddressOffset")};

  RuntimeFile found;
  found.version = build.version != 0 ? "HotSpot " + std::to_string(build.version) : "HotSpot";
  if (std::ranges::find(kJavaVersions, build.version) == kJavaVersions.end()) {
    found.refusal = "kheat knows versions 11, 17, 21 and 25";
  } else if (file.machine() != EM_X86_64) {
    found.refusal = "kheat reads Java frames only on x86-64";
  } else if (!has_all) {
    found.refusal = "this build does not export the tables that describe it";
  } else {
    found.facts = bytes_of_struct(build);
  }
  return found;
}

RuntimeAttached attach_hotspot(std::string_view facts, std::uint64_t load_bias,
                               const ProcessMemory& memory) {
  const auto build = struct_in<HotSpotBuild>(facts);
  RuntimeAttached attached;
  try {
    HotSpotState state = survey_vm(VmTables(build, load_bias, memory), memory);
    state.version = static_cast<std::uint16_t>(build.version);
    attached.layout = bytes_of_struct(state.layout);
    attached.state = bytes_of_struct(state);
  } catch (const UnknownVm& error) {
    attached.refusal = error.what();
  }
  return attached;
}

}  // namespace kheat::user
