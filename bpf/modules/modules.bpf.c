// Reports each module as it comes and goes, with its own symbol table. Only at the moment of
// loading is that table sure to exist, and to hold the init functions.

#include "bpf/modules/modules.h"
#include "bpf/sampler/control.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Symbol tables leave this much of the ring free, for the load and unload records.
#define RING_HEADROOM (MODULE_RING_BYTES / 8)

struct mod_kallsyms {
  void* symtab;
  unsigned int num_symtab;
  char* strtab;
  char* typetab;
} RELOCATED;

enum module_state { MODULE_STATE_LIVE };

struct module {
  enum module_state state;
  char name[56];
  struct mod_kallsyms* kallsyms;
  int (*init)(void);
} RELOCATED;

// Up to Linux 6.3: two blocks, each with its text first.
struct module_layout {
  void* base;
  unsigned int text_size;
} RELOCATED;

struct module___blocks {
  struct module_layout core_layout;
  struct module_layout init_layout;
} RELOCATED;

// From Linux 6.4: one allocation for each kind of memory.
enum mod_mem_type { MOD_TEXT, MOD_INIT_TEXT };

struct module_memory {
  void* base;
  unsigned int size;
} RELOCATED;

struct module___kinds {
  struct module_memory mem[1];
} RELOCATED;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, MODULE_RING_BYTES);
} records SEC(".maps");

__u64 records_lost = 0;
struct module_layout_copy described = {};

static __always_inline const struct module_memory* memory_of(const struct module* module,
                                                             __u64 kind) {
  const struct module___kinds* kinds = (const void*)module;
  return (const void*)((const char*)module + bpf_core_field_offset(kinds->mem) +
                       kind * bpf_core_type_size(struct module_memory));
}

static __always_inline void copy_layout(const struct module* module,
                                        struct module_layout_copy* layout) {
  const struct module___blocks* blocks = (const void*)module;
  if (bpf_core_field_exists(blocks->core_layout)) {
    layout->text = (__u64)BPF_CORE_READ(blocks, core_layout.base);
    layout->text_size = BPF_CORE_READ(blocks, core_layout.text_size);
    layout->init_text = (__u64)BPF_CORE_READ(blocks, init_layout.base);
    layout->init_text_size = BPF_CORE_READ(blocks, init_layout.text_size);
  } else {
    const struct module_memory* text =
        memory_of(module, bpf_core_enum_value(enum mod_mem_type, MOD_TEXT));
    const struct module_memory* init =
        memory_of(module, bpf_core_enum_value(enum mod_mem_type, MOD_INIT_TEXT));
    layout->text = (__u64)BPF_CORE_READ(text, base);
    layout->text_size = BPF_CORE_READ(text, size);
    layout->init_text = (__u64)BPF_CORE_READ(init, base);
    layout->init_text_size = BPF_CORE_READ(init, size);
  }
  layout->state = BPF_CORE_READ(module, state);
  if (layout->state == MODULE_STATE_LIVE || !BPF_CORE_READ(module, init)) {
    layout->init_text_size = 0;
  }

  const struct mod_kallsyms* table = BPF_CORE_READ(module, kallsyms);
  layout->symbols = (__u64)BPF_CORE_READ(table, symtab);
  layout->names = (__u64)BPF_CORE_READ(table, strtab);
  layout->types = (__u64)BPF_CORE_READ(table, typetab);
  layout->symbol_count = BPF_CORE_READ(table, num_symtab);
  bpf_core_read_str(layout->name, sizeof(layout->name), &module->name);
}

static __always_inline void stamp(struct module_record* record, enum module_record_kind kind,
                                  __u64 module) {
  const __u64 ids = bpf_get_current_pid_tgid();
  record->kind = kind;
  record->tid = ids;
  record->pid = ids >> 32;
  record->time = bpf_ktime_get_ns();
  record->module = module;
}

static __always_inline void send(struct module_record* record) {
  if (bpf_ringbuf_output(&records, record, sizeof(*record), 0) != 0) {
    increment(&records_lost);
  }
}

static __always_inline void send_symbols(const struct module_record* load) {
  __u64 size = load->layout.types + load->layout.symbol_count - load->layout.symbols;
  if (size > MODULE_MOST_PIECES * MODULE_PIECE_BYTES ||
      bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) + size > MODULE_RING_BYTES - RING_HEADROOM) {
    return;
  }
  PIN(size);  // or clang drops the loop's constant bound, which the verifier needs
  for (__u64 done = 0; done < MODULE_MOST_PIECES * MODULE_PIECE_BYTES && done < size;
       done += MODULE_PIECE_BYTES) {
    struct module_piece* piece = bpf_ringbuf_reserve(&records, sizeof(*piece), 0);
    if (!piece) return;
    __u64 length = size - done;
    PIN(length);  // makes the verifier see the bound on the value that is used
    if (length > MODULE_PIECE_BYTES) length = MODULE_PIECE_BYTES;
    if (bpf_probe_read_kernel(piece->bytes, length, (const void*)(load->layout.symbols + done))) {
      bpf_ringbuf_discard(piece, 0);
      return;
    }
    stamp(&piece->record, MODULE_PIECE, load->module);
    piece->record.piece_bytes = length;
    bpf_ringbuf_submit(piece, 0);
  }
}

SEC("raw_tp/module_load")
int kheat_mod_load(struct bpf_raw_tracepoint_args* ctx) {
  struct module_record record = {};
  stamp(&record, MODULE_LOADED, ctx->args[0]);
  bpf_get_current_comm(record.comm, sizeof(record.comm));
  copy_layout((const struct module*)ctx->args[0], &record.layout);
  kernel_code_changed();
  send_symbols(&record);
  send(&record);
  return 0;
}

// Fires in the loading thread when the init function returns. Nothing marks the freeing of the
// init text itself, which follows.
SEC("raw_tp/initcall_finish")
int kheat_mod_init(struct bpf_raw_tracepoint_args* ctx) {
  struct module_record record = {};
  stamp(&record, MODULE_INIT_DONE, 0);
  send(&record);
  return 0;
}

SEC("raw_tp/module_free")
int kheat_mod_free(struct bpf_raw_tracepoint_args* ctx) {
  struct module_record record = {};
  stamp(&record, MODULE_FREED, ctx->args[0]);
  copy_layout((const struct module*)ctx->args[0], &record.layout);
  kernel_code_changed();
  send(&record);
  return 0;
}

// Never attached, only test-run: describes the module at an address into `described`.
SEC("raw_tp")
int kheat_mod_read(struct bpf_raw_tracepoint_args* ctx) {
  copy_layout((const struct module*)ctx->args[0], &described);
  return 0;
}
