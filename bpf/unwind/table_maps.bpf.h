// The walker's maps: unwind tables, the files that they are bound to, and requests for more.
#pragma once

#include "bpf/common/maps.bpf.h"
#include "bpf/unwind/frame.bpf.h"
#include "bpf/unwind/mappings.bpf.h"
#include "bpf/unwind/table_format.h"
#include "bpf/unwind/user_stack.h"

#define ASKED_FILES 256
#define ASKED_PROCESSES 4096
#define FILE_REQUEST_PAUSE_NS 100000000ULL
#define PROCESS_REQUEST_PAUSE_NS 2000000ULL

// Each table is a map of its own, so memory is taken only for those that are loaded.
struct unwind_cells {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u64));
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, USER_TABLE_SLOTS);
  __uint(key_size, sizeof(__u32));
  __array(values, struct unwind_cells);
} unwind_tables SEC(".maps");

// From a file's key to its table's slot. A hash map takes all its memory when it is made, so the
// daemon replaces it with one of another size as files come and go.
struct file_slots {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u64));
  __uint(value_size, sizeof(__u32));
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __array(values, struct file_slots);
} unwind_files SEC(".maps");

// Null if the file is bound to nothing.
static __always_inline const __u32* slot_of_file(__u64 file_key) {
  void* files = element(&unwind_files, 0);
  return files ? bpf_map_lookup_elem(files, &file_key) : 0;
}

DECLARE_MAP(unwind_settings, BPF_MAP_TYPE_ARRAY, 0, __u32, struct user_walk_settings, 1);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 16384);  // libbpf rounds this up to a page
} unwind_requests SEC(".maps");

// Rate limits for requests, indexed by a hash of the file or the process. It is written only when a
// request is sent. A race or a collision only makes a request repeat or come late.
struct recent_requests {
  __u64 files[ASKED_FILES];  // when
  __u64 last_process;
  __u32 processes[ASKED_PROCESSES];
};

DECLARE_MAP(unwind_recent, BPF_MAP_TYPE_ARRAY, 0, __u32, struct recent_requests, 1);

static __always_inline bool has_runtime(const struct code_mapping* mapping) {
  return mapping->slot / USER_TABLE_HAS_RUNTIME == 1;
}

// Tells the daemon of a file without a table, ten times a second at most. It tells of a process
// once for each of: any file, JIT code, and a file that has a runtime.
static __always_inline void send_user_request(const struct code_mapping* mapping, __u64 address,
                                              __u64 file_key) {
  struct recent_requests* recent = element(&unwind_recent, 0);
  if (!recent) return;
  const struct task_struct* task = current_task();
  const __u64 started = FIELD(FIELD(task, group_leader), start_time);
  const __u64 exec_id = FIELD(task, self_exec_id);
  const __u64 occasion = mapping->file_key == 0 ? 1 : 2 * has_runtime(mapping);
  const __u64 process = mix(mix(mix(0, started), exec_id), occasion);
  __u32* asked_process = &recent->processes[process % ASKED_PROCESSES];
  if (file_key == 0 && *asked_process == process >> 32) return;

  const __u64 now = bpf_ktime_get_ns();
  if (file_key == 0) {
    if (now - recent->last_process < PROCESS_REQUEST_PAUSE_NS) return;
    recent->last_process = now;
    *asked_process = process >> 32;
  } else {
    __u64* asked = &recent->files[(file_key >> 8) % ASKED_FILES];
    if (now - *asked < FILE_REQUEST_PAUSE_NS) return;
    *asked = now;
  }
  struct user_request* request = bpf_ringbuf_reserve(&unwind_requests, sizeof(*request), 0);
  if (!request) return;
  *request = (struct user_request){.file_key = file_key,
                                   .time = now,
                                   .started = started,
                                   .address = address,
                                   .bias = mapping->bias,
                                   .inode = mapping->inode,
                                   .size = mapping->size,
                                   .pid = FIELD(task, tgid),
                                   .exec_id = exec_id};
  bpf_ringbuf_submit(request, 0);
}

// Buckets and rows are two to a cell.
static __always_inline __u32 half_cell(void* table, __u32 first_cell, __u32 index) {
  const __u64* cell = element(table, first_cell + index / 2);
  return cell ? *cell >> (index % 2 * 32) : 0;
}

// Sets the frame's rule. Returns 0 if the slot has no table.
__noinline int find_unwind_rule(__u32 place, __u32 slot, __u64 file_offset) {
  struct user_frame* frame = frame_at(place);
  void* table = element(&unwind_tables, slot);
  if (!table || !frame) return 0;
  struct unwind_rule* rule = &frame->rule;
  const __u32* extent = element(table, 0);
  const __u32* parts = element(table, 1);
  if (!extent || !parts) return 0;
  const struct unwind_header header = {extent[0], extent[1], parts[0], parts[1]};
  if (file_offset & UNWIND_FROM_TEXT) {
    const __u64 start = (__u64)header.first_bucket << UNWIND_BUCKET_BITS;
    file_offset += start - start % UNWIND_TEXT_ALIGNMENT - UNWIND_FROM_TEXT;
  }
  const __u64 bucket = (file_offset >> UNWIND_BUCKET_BITS) - header.first_bucket;
  if (bucket >= header.buckets) {
    rule->kind = UNWIND_NONE;
    return 1;
  }

  // The search starts one row before the bucket, since that row's rule holds until the bucket's
  // first row.
  __u32 row = half_cell(table, UNWIND_HEADER_CELLS, bucket) - 1;
  __u32 count = half_cell(table, UNWIND_HEADER_CELLS, bucket + 1) - row;
  const __u32 highest = (__u32)file_offset << UNWIND_RULE_BITS | ((1U << UNWIND_RULE_BITS) - 1);
  for (int step = 0; step <= UNWIND_BUCKET_BITS && count > 1; step++) {
    const __u32 half = count / 2;
    // All ones if that row starts after the offset: a branch would multiply the verifier's paths.
    __s64 after = (__s64)highest - half_cell(table, header.rows_at, row + half);
    PIN(after);
    after >>= 63;
    PIN(after);
    row += half & ~after;
    count -= half;
  }
  const __u32 number = half_cell(table, header.rows_at, row) & ((1U << UNWIND_RULE_BITS) - 1);
  const __u64* low = element(table, header.rules_at + number * 2);
  const __u64* high = element(table, header.rules_at + number * 2 + 1);
  if (!low || !high) return 0;
  ((__u64*)rule)[0] = *low;
  ((__u64*)rule)[1] = *high;
  return 1;
}
