// What the walker of HotSpot shares with the helper.
#pragma once

#include <linux/types.h>

#include "bpf/common/mix.h"

// The `kind` of a script_object.
enum hotspot_kind {
  HOTSPOT_METHOD,  // a Method that is interpreted; a position is an offset in its bytecode
  HOTSPOT_BLOB,    // an nmethod or a stub; a position is an offset from its CodeBlob
};

#define HOTSPOT_HEAPS 4
// Of methods in bytecode and of native ones, each with and without a lock.
#define HOTSPOT_ENTRIES 4
// The most that is copied of a code heap's block.
#define HOTSPOT_HEADER_BYTES 512

struct hotspot_range {
  __u64 start, end;
};

struct hotspot_heap {
  struct hotspot_range code;
  __u64 segment_map;  // a byte for each segment: how many to go back towards its block's start
};

// An entry of the interpreter that builds a frame.
struct hotspot_entry {
  __u64 popped;  // from here the return address is in rax
  __u64 linked;  // from here rbp points at the new frame
  __u64 end;
};

// Addresses in the process, and offsets of fields. Those of a blob count from its HeapBlock.
struct hotspot_layout {
  struct hotspot_range code_cache;
  struct hotspot_heap heaps[HOTSPOT_HEAPS];
  struct hotspot_range interpreter;
  struct hotspot_range returns, deoptimised_returns;  // where Java callees return to it
  struct hotspot_range method_entries;
  struct hotspot_entry entries[HOTSPOT_ENTRIES];
  struct hotspot_range call_stub;  // through which C++ calls Java, while its frame stands
  __u64 collections;               // where they are counted; 0 if the collector keeps no count
  __u64 threads;                   // where the first is, or the ThreadsList
  __u64 symbol_mask;               // takes the reference count out of a Symbol's first word
  __u16 segment_bits;
  __u16 block_bytes, block_used, header_bytes;
  __u16 blob_name, blob_size, blob_header_size, blob_frame_words;
  __u16 nmethod_bytes, nmethod_method, nmethod_id, nmethod_stubs, nmethod_original_pc;
  __u16 nmethod_deopt, nmethod_handle_deopt;
  __u16 has_deopt_offsets;  // those two are offsets from the blob, not addresses
  __u16 method_body;        // its ConstMethod
  __u16 body_bytes, body_pool, body_code_size, body_name;
  __u16 pool_bytes, pool_cache, pool_holder;
  __u16 pool_file, class_file;  // one of the two is 0
  __u16 class_name;
  __u16 symbol_length, symbol_text;
  __u16 thread_next;  // 0 if they are in a ThreadsList
  __u16 list_length, list_threads;
  __u16 thread_anchor, thread_stack_base, thread_stack_size, wrapper_anchor;
};

#define HOTSPOT_INLINE static inline __attribute__((always_inline))

// The walker and the helper each define these. A word that cannot be read is 0.
struct hotspot_reader;
HOTSPOT_INLINE __u64 hotspot_word_at(struct hotspot_reader* reader, __u64 address);
// The bytes of the copy of a block from this offset to the end of their word.
HOTSPOT_INLINE __u64 hotspot_header_word(const struct hotspot_reader* reader, __u64 offset);

HOTSPOT_INLINE int hotspot_is_nmethod(const struct hotspot_layout* layout,
                                      const struct hotspot_reader* reader) {
  return (__u16)hotspot_header_word(reader, layout->blob_header_size) == layout->nmethod_bytes;
}

// Of the block that was copied last; 0 if it is free. No two nmethods have the same id.
HOTSPOT_INLINE __u64 hotspot_blob_stamp(const struct hotspot_layout* layout,
                                        const struct hotspot_reader* reader) {
  if ((__u8)hotspot_header_word(reader, layout->block_used) != 1) return 0;
  __u64 stamp = mix((__u32)hotspot_header_word(reader, layout->blob_size),
                    hotspot_header_word(reader, layout->blob_name));
  if (hotspot_is_nmethod(layout, reader)) {
    stamp = mix(mix(stamp, hotspot_header_word(reader, layout->nmethod_method)),
                (__u32)hotspot_header_word(reader, layout->nmethod_id));
  }
  return stamp | 1;
}

enum { HOTSPOT_CLASS_NAME, HOTSPOT_METHOD_NAME, HOTSPOT_FILE_NAME, HOTSPOT_NAMES };

struct hotspot_method {
  __u64 code, code_size;
  __u64 cache;                 // the ConstantPoolCache, which the method's frames point at too
  __u64 names[HOTSPOT_NAMES];  // Symbols; that of the file may be 0
};

// Returns 0 if the address leads to no names.
HOTSPOT_INLINE int hotspot_find_method(const struct hotspot_layout* layout,
                                       struct hotspot_reader* reader, __u64 address,
                                       struct hotspot_method* method) {
  const __u64 body = hotspot_word_at(reader, address + layout->method_body);
  const __u64 pool = hotspot_word_at(reader, body + layout->body_pool);
  if (pool == 0) return 0;
  const __u64 holder = hotspot_word_at(reader, pool + layout->pool_holder);
  const __u64 constants = pool + layout->pool_bytes;
  method->code = body + layout->body_bytes;
  method->code_size = (__u16)hotspot_word_at(reader, body + layout->body_code_size);
  method->cache = hotspot_word_at(reader, pool + layout->pool_cache);
  method->names[HOTSPOT_CLASS_NAME] = hotspot_word_at(reader, holder + layout->class_name);
  const __u64 name = (__u16)hotspot_word_at(reader, body + layout->body_name);
  method->names[HOTSPOT_METHOD_NAME] = hotspot_word_at(reader, constants + name * 8);
  const __u64 file = (__u16)hotspot_word_at(
      reader, layout->pool_file ? pool + layout->pool_file : holder + layout->class_file);
  method->names[HOTSPOT_FILE_NAME] = file ? hotspot_word_at(reader, constants + file * 8) : 0;
  return method->names[HOTSPOT_CLASS_NAME] != 0 && method->names[HOTSPOT_METHOD_NAME] != 0;
}

// A Symbol starts with its length, 16 random bits and two characters. Generated names differ at
// their ends, so its last characters count too.
HOTSPOT_INLINE __u64 hotspot_symbol_stamp(const struct hotspot_layout* layout,
                                          struct hotspot_reader* reader, __u64 symbol) {
  const __u64 head = hotspot_word_at(reader, symbol) & layout->symbol_mask;
  const __u64 length = (__u16)(head >> layout->symbol_length * 8);
  const __u64 tail = hotspot_word_at(reader, symbol + layout->symbol_text + length - 8);
  return mix(mix(symbol, head), length < 8 ? tail >> (8 - length) * 8 % 64 : tail);
}

// A class that replaces an unloaded one often has every structure at the same address as that had,
// so the stamp takes in the names themselves, and the start of the table of lines.
HOTSPOT_INLINE __u64 hotspot_method_stamp(const struct hotspot_layout* layout,
                                          struct hotspot_reader* reader,
                                          const struct hotspot_method* method) {
  __u64 stamp = mix(mix(method->code, method->code_size), method->cache);
#pragma GCC unroll 1  // unrolled, it takes too much of the BPF stack
  for (int i = 0; i < HOTSPOT_NAMES; i++) {
    if (method->names[i] == 0) continue;
    stamp = mix(stamp, hotspot_symbol_stamp(layout, reader, method->names[i]));
  }
  // A method without bytecode may end before the table would start.
  if (method->code_size == 0 || method->names[HOTSPOT_FILE_NAME] == 0) return stamp | 1;
  return mix(stamp, (__u32)hotspot_word_at(reader, method->code + method->code_size)) | 1;
}
