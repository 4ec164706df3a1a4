// What the watcher of kernel modules shares with the daemon.
#pragma once

#include <linux/types.h>

#define MODULE_RING_BYTES (1 << 20)
#define MODULE_PIECE_BYTES 16384
// A larger symbol table is left for the daemon to fetch.
#define MODULE_MOST_PIECES 48

enum module_record_kind {
  MODULE_PIECE,  // part of the symbol table of the MODULE_LOADED that follows
  MODULE_LOADED,
  MODULE_INIT_DONE,
  MODULE_FREED,
};

struct module_layout_copy {
  __u64 text;
  __u64 init_text;
  __u32 text_size;
  __u32 init_text_size;  // 0 if the module has no init text that can still run
  // The symbols, their names and their type letters lie in this order in one block of memory.
  __u64 symbols;
  __u64 names;
  __u64 types;
  __u32 symbol_count;
  __u32 state;
  char name[64];
};

struct module_record {
  __u32 kind;  // enum module_record_kind
  __u32 tid;
  __u32 pid;
  __u32 piece_bytes;
  __u64 time;
  __u64 module;  // the address of its struct module
  char comm[16];
  struct module_layout_copy layout;
};

struct module_piece {
  struct module_record record;
  char bytes[MODULE_PIECE_BYTES];
};
