// Says which lock is at an address, and who holds it.
//
// Memory next to a lock is read, but no pointer in it is followed unless the lock's type is known:
// beside a driver's lock, it could lead to a device's registers.
#pragma once

#include "bpf/tracers/budget.bpf.h"
#include "bpf/tracers/locks.h"

enum { END_LANE, BEGIN_LANE, LOCK_LANES };

// Any kind of lock. Only its place is used.
struct lock___any {
  int word;
} RELOCATED;

struct mm_struct___locks {
  struct lock___any mmap_lock;
  struct lock___any page_table_lock;
  unsigned long task_size;
  void* binfmt;
} RELOCATED;

struct sighand_struct {
  struct lock___any siglock;
} RELOCATED;

struct files_struct {
  struct lock___any file_lock;
} RELOCATED;

struct task_struct___locks {
  struct mm_struct___locks* active_mm;
  struct sighand_struct* sighand;
  struct files_struct* files;
} RELOCATED;

struct inode___locks {
  struct lock___any i_rwsem;
  struct lock___any i_lock;
  struct address_space___locks {
    void* host;
    struct xarray___locks {
      struct lock___any xa_lock;
    } RELOCATED i_pages;
    struct lock___any i_mmap_rwsem;
  } RELOCATED i_data;
} RELOCATED;

struct zone {
  struct lock___any lock;
  void* zone_pgdat;
} RELOCATED;

struct rw_semaphore___owned {
  struct lock___any count;
  struct lock___any owner;
} RELOCATED;

struct mutex___owned {
  struct lock___any owner;
} RELOCATED;

struct rt_mutex_base___owned {
  void* owner;
} RELOCATED;

#define HAS(type, field) bpf_core_field_exists(((struct type*)0)->field)
#define OFFSET(type, field) bpf_core_field_offset(((struct type*)0)->field)
#define MOST_ZONES 6
#define OWNER_FLAG_BITS 7ULL
#define RWSEM_READER_OWNED 1
#define RWSEM_READER_SHIFT 8
#define REMEMBERED_SYMBOLS 32

static __always_inline __u64 word_at(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_kernel(&word, sizeof(word), (const void*)address);
  return word;
}

#define WORD_OF(base, type, field) word_at((base) + OFFSET(type, field))
#define IS_AT(lock, base, type, field) (HAS(type, field) && (lock) == (base) + OFFSET(type, field))

// An inode's own address space points back at it.
static __always_inline bool is_inode(__u64 address) {
  return WORD_OF(address, inode___locks, i_data.host) == address;
}
#define IS_IN_INODE(lock, field) \
  (HAS(inode___locks, field) && is_inode((lock)-OFFSET(inode___locks, field)))

// A node's structure starts with its zones, and each points back at it.
static __always_inline bool is_zone(__u64 address) {
  const __u64 place = address - WORD_OF(address, zone, zone_pgdat);
  const __u64 size = bpf_core_type_size(struct zone);
  return place < MOST_ZONES * size && place % size == 0;
}

// Another process's address space has the same size and loader as this one's.
static __always_inline bool is_like(__u64 mm, __u64 own) {
  const __u64 loader = WORD_OF(own, mm_struct___locks, binfmt);
  return loader != 0 && WORD_OF(mm, mm_struct___locks, binfmt) == loader &&
         WORD_OF(mm, mm_struct___locks, task_size) == WORD_OF(own, mm_struct___locks, task_size);
}

__noinline int recognise_semaphore(__u64 lock) {
  const __u64 own = WORD_OF(bpf_get_current_task(), task_struct___locks, active_mm);
  if (HAS(mm_struct___locks, mmap_lock)) {
    const __u64 mm = lock - OFFSET(mm_struct___locks, mmap_lock);
    if (mm == own || is_like(mm, own)) return KNOWN_MMAP_LOCK;
  }
  if (IS_IN_INODE(lock, i_rwsem)) return KNOWN_I_RWSEM;
  return IS_IN_INODE(lock, i_data.i_mmap_rwsem) ? KNOWN_I_MMAP_RWSEM : KNOWN_NONE;
}

__noinline int recognise_spinlock(__u64 lock) {
  const __u64 task = bpf_get_current_task();
  const __u64 mm = WORD_OF(task, task_struct___locks, active_mm);
  if (IS_AT(lock, mm, mm_struct___locks, page_table_lock)) return KNOWN_PAGE_TABLE_LOCK;
  const __u64 handlers = WORD_OF(task, task_struct___locks, sighand);
  if (IS_AT(lock, handlers, sighand_struct, siglock)) return KNOWN_SIGLOCK;
  const __u64 files = WORD_OF(task, task_struct___locks, files);
  if (IS_AT(lock, files, files_struct, file_lock)) return KNOWN_FILE_LOCK;
  if (IS_IN_INODE(lock, i_lock)) return KNOWN_I_LOCK;
  if (IS_IN_INODE(lock, i_data.i_pages.xa_lock)) return KNOWN_I_PAGES;
  return HAS(zone, lock) && is_zone(lock - OFFSET(zone, lock)) ? KNOWN_ZONE_LOCK : KNOWN_NONE;
}

struct lock_symbol {
  __u64 key;
  char text[LOCK_SYMBOL_BYTES];
};

// The kernel searches a module's symbols one by one.
CPU_ARRAY(symbols, struct lock_symbol, LOCK_LANES* REMEMBERED_SYMBOLS);

static const char symbol_format[] = "%pS";

// Asks the kernel, which knows what is loaded at this very moment. Where modules come and go
// without raising the code generation, an answer is kept for a tick.
static __always_inline void name_static_lock(__u32 lane, __u64 lock, char* text) {
  struct lock_symbol* known =
      cpu_element(symbols, lane * REMEMBERED_SYMBOLS + (mix(0, lock) >> 32) % REMEMBERED_SYMBOLS);
  if (!known) return;
  const __u64 key = mix(mix(lock, code_generation()), bpf_jiffies64());
  if (known->key != key) {
    __builtin_memset(known->text, 0, sizeof(known->text));
    const long length =
        bpf_snprintf(known->text, sizeof(known->text), symbol_format, &lock, sizeof(lock));
    // An address without a symbol is printed as a number.
    if (length < 0 || length > sizeof(known->text) || known->text[0] == '0') {
      __builtin_memset(known->text, 0, sizeof(known->text));
    }
    known->key = key;
  }
  bpf_probe_read_kernel(text, sizeof(known->text), known->text);
}

// The holder's task, with the lock's own flags in the lowest bits. 0 if the lock does not say.
static __always_inline __u64 owner_word_of(__u64 lock, __u32 flags) {
  if (flags & CONTENTION_MUTEX) {
    return HAS(mutex___owned, owner) ? WORD_OF(lock, mutex___owned, owner) : 0;
  }
  if (flags == CONTENTION_READ || flags == CONTENTION_WRITE) {
    return HAS(rw_semaphore___owned, owner) ? WORD_OF(lock, rw_semaphore___owned, owner) : 0;
  }
  if (flags == CONTENTION_RT && HAS(rt_mutex_base___owned, owner)) {
    return WORD_OF(lock, rt_mutex_base___owned, owner);
  }
  return 0;
}

static __always_inline void describe_holder(__u64 lock, struct lock_site* site) {
  const __u64 owner = owner_word_of(lock, site->flags);
  // A read-write semaphore keeps its last reader, even after that has let go. Its count of readers
  // includes a reader that has to wait.
  if (site->flags & (CONTENTION_READ | CONTENTION_WRITE) && owner & RWSEM_READER_OWNED) {
    if (HAS(rw_semaphore___owned, count) && WORD_OF(lock, rw_semaphore___owned, count) >>
                                                RWSEM_READER_SHIFT >
                                                (site->flags == CONTENTION_READ)) {
      site->holder_kind = HOLDER_READERS;
    }
    return;
  }
  const struct task_struct* task = (const void*)(owner & ~OWNER_FLAG_BITS);
  if (!task) return;
  const __u32 pid = BPF_CORE_READ(task, tgid);
  site->holder_kind = !settings.scoped || in_scope(pid) ? HOLDER_THREAD : HOLDER_OUTSIDER;
  if (site->holder_kind == HOLDER_OUTSIDER) return;
  site->holder.pid = pid;
  site->holder.tid = BPF_CORE_READ(task, pid);
  const struct task_struct* leader = BPF_CORE_READ(task, group_leader);
  bpf_core_read_str(site->holder.name, sizeof(site->holder.name), &task->comm);
  bpf_core_read_str(site->holder.process_name, sizeof(site->holder.process_name), &leader->comm);
}
