#include "daemon/kernel/modules/module_watch.h"

#include <bpf/bpf.h>
#include <elf.h>

#include <cstring>
#include <map>
#include <utility>

#include "bpf/modules/modules.h"
// The skeleton needs the types above.
#include "bpf/modules.skel.h"
#include "daemon/base/byte_reader.h"
#include "daemon/kernel/bpf/skeleton.h"

namespace kheat {
namespace {

constexpr std::string_view kModuleJob = "watch modules";
constexpr std::uint64_t kLargestSymbolTable = 64U << 20U;

template <std::size_t Size>
std::string text_in(const char (&field)[Size]) {
  return {field, ::strnlen(field, Size)};
}

// 0 unless the three parts lie as expected.
std::size_t symbol_table_size(const module_layout_copy& layout) {
  const bool in_order = layout.symbols + layout.symbol_count * sizeof(Elf64_Sym) <= layout.names &&
                        layout.names < layout.types;
  const std::uint64_t size = layout.types + layout.symbol_count - layout.symbols;
  return in_order && size <= kLargestSymbolTable ? size : 0;
}

ModuleCode to_module_code(std::uint64_t handle, const module_layout_copy& layout,
                          std::string table) {
  ModuleCode code{handle,           text_in(layout.name), layout.text,
                  layout.init_text, layout.text_size,     layout.init_text_size};
  if (!table.empty() && table.size() == symbol_table_size(layout)) {
    code.table = std::move(table);
    code.symbol_count = layout.symbol_count;
    code.names_offset = layout.names - layout.symbols;
  }
  return code;
}

}  // namespace

struct ModuleWatch::Loaded {
  Skeleton<modules_bpf> skeleton;
  std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> ring{nullptr, ring_buffer__free};
  std::map<std::uint32_t, std::string> tables;  // by loading thread, until its MODULE_LOADED comes
  std::vector<ModuleEvent> events;

  void take(std::string_view bytes) {
    const auto record = ByteReader(bytes).read<module_record>();
    if (record.kind == MODULE_PIECE) {
      tables[record.tid] += bytes.substr(sizeof(record), record.piece_bytes);
      return;
    }
    auto table = tables.extract(record.tid);
    using Kind = ModuleEvent::Kind;
    const Kind kind = record.kind == MODULE_LOADED
                          ? Kind::loaded
                          : (record.kind == MODULE_FREED ? Kind::freed : Kind::init_done);
    events.push_back(
        {kind, mono_from_ns(record.time), record.pid, record.tid, text_in(record.comm),
         to_module_code(record.module, record.layout, table ? std::move(table.mapped()) : "")});
  }

  std::optional<module_layout_copy> describe(std::uint64_t handle) const {
    skeleton->bss->described = {};
    if (!run_once(skeleton->progs.kheat_mod_read, {handle})) return std::nullopt;
    return skeleton->bss->described;
  }
};

ModuleWatch::ModuleWatch(int control_map) : loaded_(std::make_unique<Loaded>()) {
  Loaded& self = *loaded_;
  self.skeleton = open_skeleton<modules_bpf>(kModuleJob);
  share_map(self.skeleton->maps.control, control_map);
  load_skeleton(self.skeleton, kModuleJob);
  const auto take = [](void* loaded, void* bytes, std::size_t size) {
    static_cast<Loaded*>(loaded)->take({static_cast<const char*>(bytes), size});
    return 0;
  };
  self.ring.reset(ring_buffer__new(bpf_map__fd(self.skeleton->maps.records), take, &self, nullptr));
  if (!self.ring) throw bpf_failure(kModuleJob, errno);
  attach_skeleton(self.skeleton, kModuleJob);
}

ModuleWatch::~ModuleWatch() = default;

int ModuleWatch::fd() const { return ring_buffer__epoll_fd(loaded_->ring.get()); }

std::vector<ModuleEvent> ModuleWatch::drain() {
  ring_buffer__consume(loaded_->ring.get());
  return std::exchange(loaded_->events, {});
}

std::uint64_t ModuleWatch::events_lost() const {
  const modules_bpf& object = *loaded_->skeleton;
  return object.bss->records_lost + times_skipped(object.obj);
}

std::optional<ModuleCode> ModuleWatch::read(std::uint64_t handle, const std::string& name,
                                            const KernelMemory& memory) const {
  // The kernel swaps the symbol table once, when init ends, so a read that races with that succeeds
  // when repeated.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto before = loaded_->describe(handle);
    if (!before || text_in(before->name) != name) return std::nullopt;
    auto table = memory.read(before->symbols, symbol_table_size(*before));
    const auto after = loaded_->describe(handle);
    if (after && std::memcmp(&*before, &*after, sizeof(*after)) == 0) {
      return to_module_code(handle, *before, std::move(table).value_or(""));
    }
  }
  return std::nullopt;
}

}  // namespace kheat
