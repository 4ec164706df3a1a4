// Finds the file behind an address of the current process, in the kernel's own tree of mappings.
// So the walker needs to be told nothing about processes, and is never out of date.
//
// bpf_find_vma() works once per interrupt at most. This reads the tree without its lock instead: a
// race can make a search fail, and what it finds is checked to be the process's and to fit.
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/current.bpf.h"
#include "bpf/common/places.bpf.h"
#include "bpf/unwind/table_format.h"
#include "bpf/unwind/user_stack.h"

#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80
#define VM_HUGETLB 0x400000
#define VDSO_FILE_KEY 1

// From include/linux/maple_tree.h. Nodes are aligned to their size, and the low bits of a pointer
// to one hold its type.
#define MAPLE_NODE_WORDS 32
#define MAPLE_NODE_MASK 255ULL
#define MAPLE_TYPE_OF(entry) (((entry) >> 3) & 15)
#define MAPLE_LEAF 1       // maple_leaf_64
#define MAPLE_WITH_GAPS 3  // maple_arange_64
#define MAPLE_PIVOTS 15
#define MAPLE_PIVOTS_WITH_GAPS 9
#define MAPLE_LEVELS 8
#define RED_BLACK_LEVELS 34

struct rb_node___walker {
  struct rb_node___walker *rb_right, *rb_left;
} RELOCATED;

struct rb_root___walker {
  struct rb_node___walker* rb_node;
} RELOCATED;

struct maple_tree___walker {
  void* ma_root;
} RELOCATED;

struct file___walker;

struct mm_struct___walker {
  struct maple_tree___walker mm_mt;  // from 6.1
  struct rb_root___walker mm_rb;     // before
  unsigned long start_code, end_code, start_stack;
  struct file___walker* exe_file;
  int mm_lock_seq;  // from 6.4
  struct {
    void* vdso;
  } context;
} RELOCATED;

struct mm_struct___seqcount {
  struct {
    unsigned int sequence;
  } mm_lock_seq;  // from 6.14
} RELOCATED;

struct timespec64___walker {
  __s64 tv_sec;
  long tv_nsec;
} RELOCATED;

struct inode___walker {
  void* i_sb;
  unsigned long i_ino;
  __s64 i_size;
  __u32 i_generation;
  unsigned int i_nlink;
  struct timespec64___walker i_ctime;    // up to 6.5
  struct timespec64___walker __i_ctime;  // up to 6.10
  __s64 i_ctime_sec;
  __u32 i_ctime_nsec;
} RELOCATED;

struct file___walker {
  struct inode___walker* f_inode;
} RELOCATED;

struct vm_area_struct___walker {
  unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
  void* vm_mm;
  struct file___walker* vm_file;
  struct rb_node___walker vm_rb;
  unsigned int vm_lock_seq;  // from 6.4
} RELOCATED;

struct code_mapping {
  __u64 start;
  __u64 end;
  __u64 bias;      // an address less its offset in the file
  __u64 file_key;  // changes with the file's content; 0 if there is no file
  __u64 inode;
  __u64 size;
  __u32 slot;  // of its table
  __u32 walk;  // the number of the last walk that looked the slot up
  // MAPPING_CHECKSUM_VALID, the bit to clear, if anonymous or hugetlb memory has replaced the
  // program's own text. A program moves itself to huge pages that way, and its file still has the
  // right names and rules.
  __u32 mapping_checksum_waiver;
  // The VMA's address and its vm_lock_seq, for is_unchanged(). `area` is 0 if that cannot tell.
  __u32 lock_number;
  __u64 area;
};

struct mapping_search {
  __u64 mm;
  __u64 root;  // of its tree
  __u64 vdso;
  __u64 text_start, text_end;
  __u64 page_bits;
  __u64 earlier_version;  // what this CPU's last walk saw, if that was in this address space
  __u64 address;
  __u64 node[MAPLE_NODE_WORDS];  // a copy of the current tree node, then of the VMA and the inode
  struct code_mapping found;
};

CPU_ARRAY(searches, struct mapping_search, 1);

static __always_inline void begin_searches(struct mapping_search* search,
                                           const struct mm_struct___walker* mm) {
  search->mm = (__u64)mm;
  search->root = bpf_core_field_exists(mm->mm_mt) ? (__u64)FIELD(mm, mm_mt.ma_root)
                                                  : (__u64)FIELD(mm, mm_rb.rb_node);
  search->vdso = (__u64)FIELD(mm, context.vdso);
  search->text_start = FIELD(mm, start_code);
  search->text_end = FIELD(mm, end_code);
  // Makes the compiler reload these fields. The verifier then takes them for numbers and not
  // pointers, and allows arithmetic on them.
  asm volatile("" ::: "memory");
}

// Changes whenever the process's mappings have. 0 where the kernel keeps no such count.
static __always_inline __u64 mappings_version(const struct mm_struct___walker* mm) {
  const struct mm_struct___seqcount* newer = (const void*)mm;
  if (bpf_core_field_exists(mm->mm_lock_seq)) return 1ULL + (__u32)FIELD(mm, mm_lock_seq);
  if (!bpf_core_field_exists(newer->mm_lock_seq.sequence)) return 0;
  return 1ULL + FIELD(newer, mm_lock_seq.sequence);
}

// A maple node holds a parent pointer, N pivots, and N + 1 slots. A pivot is the last address that
// its slot covers, and is 0 after the last slot in use. Returns the content of the slot that covers
// the address.
__noinline __u64 maple_child(__u32 place, __u64 entry) {
  struct mapping_search* search = element_at(searches, place, 0);
  if (!search || bpf_probe_read_kernel(search->node, sizeof(search->node),
                                       (void*)(entry & ~MAPLE_NODE_MASK))) {
    return 0;
  }
  const __u32 pivots =
      MAPLE_TYPE_OF(entry) == MAPLE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS;
  __u32 at = 0;
  for (; at < pivots; at++) {
    const __u64 pivot = search->node[1 + at];
    if (search->address <= pivot || (pivot == 0 && at > 0)) break;
  }
  return search->node[(1 + pivots + at) % MAPLE_NODE_WORDS];
}

static __always_inline __u64 find_area(__u32 place, const struct mapping_search* search) {
  const struct mm_struct___walker* mm = (void*)search->mm;
  if (bpf_core_field_exists(mm->mm_mt)) {
    __u64 entry = search->root;
    for (int level = 0; level < MAPLE_LEVELS && entry != 0; level++) {
      const bool is_leaf = MAPLE_TYPE_OF(entry) == MAPLE_LEAF;
      entry = maple_child(place, entry);
      if (is_leaf) return entry;
    }
    return 0;
  }
  const struct rb_node___walker* node = (void*)search->root;
  for (int level = 0; level < RED_BLACK_LEVELS && node; level++) {
    const struct vm_area_struct___walker* area =
        (void*)node - bpf_core_field_offset(struct vm_area_struct___walker, vm_rb);
    if (search->address < BPF_CORE_READ(area, vm_start)) {
      node = BPF_CORE_READ(node, rb_left);
    } else if (search->address >= BPF_CORE_READ(area, vm_end)) {
      node = BPF_CORE_READ(node, rb_right);
    } else {
      return (__u64)area;
    }
  }
  return 0;
}

// Reads a field of a kernel object whose first `bytes` have been copied to `node`. That saves a
// helper call, unless this kernel has the field further on.
#define COPIED_FIELD(search, bytes, object, field)                 \
  (bpf_core_field_offset(object->field) + sizeof(__u64) <= (bytes) \
       ? (__u64)((typeof(object))search->node)->field              \
       : (__u64)BPF_CORE_READ(object, field))

// Usual kernels have all that is read of these objects within this many bytes, but i_generation.
#define AREA_BYTES 128
#define AREA_HEAD_BYTES 64  // what is_unchanged() reads
#define INODE_BYTES 144
#define AREA_FIELD(search, area, field) COPIED_FIELD(search, AREA_BYTES, area, field)
#define INODE_FIELD(search, inode, field) COPIED_FIELD(search, INODE_BYTES, inode, field)

// The inode's ctime. `cp -p` can restore an earlier mtime, but not an earlier ctime.
static __always_inline __u64 change_time(const struct mapping_search* search,
                                         const struct inode___walker* inode) {
  if (bpf_core_field_exists(inode->i_ctime_sec)) {
    // The top bit of the nanoseconds is a flag, which the kernel sets when the time is queried.
    return INODE_FIELD(search, inode, i_ctime_sec) << 30 |
           INODE_FIELD(search, inode, i_ctime_nsec) % (1 << 30);
  }
  if (bpf_core_field_exists(inode->__i_ctime)) {
    return INODE_FIELD(search, inode, __i_ctime.tv_sec) << 30 |
           INODE_FIELD(search, inode, __i_ctime.tv_nsec);
  }
  return INODE_FIELD(search, inode, i_ctime.tv_sec) << 30 |
         INODE_FIELD(search, inode, i_ctime.tv_nsec);
}

// Before the kernel changes or removes a VMA, it locks it by storing the address space's count of
// changes in vm_lock_seq. That count never goes back. So a VMA is as it was for as long as it keeps
// a number whose change had ended before the VMA was read. A VMA that has been freed has a later
// number, and so has a new one in its memory, unless that has never been locked.
#define NEVER_LOCKED 0xffffffff

// Notes in `found` what is_unchanged() needs. The VMA has been copied to `node`. It goes by the
// count that an earlier walk saw, since this walk's reads may be out of order.
static __always_inline void note_lock_number(struct mapping_search* search,
                                             const struct vm_area_struct___walker* area) {
  struct code_mapping* found = &search->found;
  found->area = 0;
  if (!bpf_core_field_exists(area->vm_lock_seq) || search->earlier_version == 0) return;
  found->lock_number = AREA_FIELD(search, area, vm_lock_seq);
  const __s32 age = (__u32)(search->earlier_version - 1) - found->lock_number;
  if (found->lock_number != NEVER_LOCKED && age > 0) found->area = (__u64)area;
}

// Whether a mapping that was found in this address space is certain to be there still. This takes
// one read, where a search takes six or more.
static __always_inline bool is_unchanged(struct mapping_search* search,
                                         const struct code_mapping* mapping) {
  const struct vm_area_struct___walker* area = (void*)mapping->area;
  return bpf_core_field_exists(area->vm_lock_seq) && area &&
         bpf_probe_read_kernel(search->node, AREA_HEAD_BYTES, area) == 0 &&
         (__u32)COPIED_FIELD(search, AREA_HEAD_BYTES, area, vm_lock_seq) == mapping->lock_number &&
         COPIED_FIELD(search, AREA_HEAD_BYTES, area, vm_mm) == search->mm &&
         COPIED_FIELD(search, AREA_HEAD_BYTES, area, vm_start) == mapping->start &&
         COPIED_FIELD(search, AREA_HEAD_BYTES, area, vm_end) == mapping->end;
}

// Fills in `found`, but for its slot. Returns 0 unless the address is executable.
__noinline int find_code_mapping(__u32 place) {
  struct mapping_search* search = element_at(searches, place, 0);
  if (!search) return 0;
  const struct vm_area_struct___walker* area = (void*)find_area(place, search);
  if (!area || bpf_probe_read_kernel(search->node, AREA_BYTES, area)) return 0;
  struct code_mapping* found = &search->found;
  found->start = AREA_FIELD(search, area, vm_start);
  found->end = AREA_FIELD(search, area, vm_end);
  const __u64 flags = AREA_FIELD(search, area, vm_flags);
  if (search->address < found->start || search->address >= found->end ||
      AREA_FIELD(search, area, vm_mm) != search->mm || !(flags & VM_EXEC)) {
    return 0;
  }
  note_lock_number(search, area);
  const struct file___walker* file = (void*)AREA_FIELD(search, area, vm_file);
  const bool is_in_text = found->start < search->text_end && found->end > search->text_start;
  const bool replaces_text = is_in_text && (!file || flags & VM_HUGETLB);
  found->mapping_checksum_waiver = replaces_text ? MAPPING_CHECKSUM_VALID : 0;
  __u64 key = 0;
  if (replaces_text) {
    // Only the daemon can tell a copy of the text from other code. Its answer holds for this run of
    // the program and its forks, which have one address for their stack.
    const struct mm_struct___walker* mm = (void*)search->mm;
    file = BPF_CORE_READ(mm, exe_file);
    key = mix(mix(1, BPF_CORE_READ(mm, start_stack)), found->start);
    found->bias = (search->text_start & -UNWIND_TEXT_ALIGNMENT) - UNWIND_FROM_TEXT;
  } else if (file) {
    found->bias = found->start - (AREA_FIELD(search, area, vm_pgoff) << search->page_bits);
  } else {
    found->file_key = search->vdso == found->start ? VDSO_FILE_KEY : 0;
    found->bias = found->start;
    found->inode = found->size = 0;
    return 1;
  }
  const struct inode___walker* inode = BPF_CORE_READ(file, f_inode);
  bpf_probe_read_kernel(search->node, INODE_BYTES, inode);
  found->inode = INODE_FIELD(search, inode, i_ino);
  found->size = INODE_FIELD(search, inode, i_size);
  key = mix(mix(key, INODE_FIELD(search, inode, i_sb)), found->inode);
  key = mix(key, INODE_FIELD(search, inode, i_generation));
  // A compiler that may not write to its code keeps it in a memfd, and writes through a second
  // mapping. Each write moves the time. Loaders of programs and libraries map them privately.
  const bool is_mirror = flags & VM_MAYSHARE && INODE_FIELD(search, inode, i_nlink) == 0;
  found->file_key = (is_mirror ? key : mix(mix(key, found->size), change_time(search, inode))) | 2;
  return 1;
}
