// Makes whoever writes "LOCK MILLISECONDS" to /proc/contender wait that long for a lock, which a
// kernel thread on CPU 0 holds. The writer must be on CPU 1. `locks` below has the names.
//
// The first CPU that spins on a spinlock passes no tracepoint, so a thread on CPU 2 goes first.
#include <linux/delay.h>
#include <linux/fdtable.h>
#include <linux/fs.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>
#include <linux/semaphore.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#define NAMED __attribute__((noipa))

enum kind { MUTEX, READ_AFTER_WRITER, WRITE_AFTER_READER, SEMAPHORE, RWLOCK, SPINLOCK };

static DEFINE_MUTEX(contender_mutex);
static DECLARE_RWSEM(contender_rwsem);
static struct semaphore contender_semaphore;
static DEFINE_RWLOCK(contender_rwlock);
static DEFINE_SPINLOCK(contender_spinlock);
static struct {
  long before;
  struct mutex lock;
} contender_state;
static struct mutex* allocated;

static enum kind kind;
static void* lock;
static unsigned hold_ms;
static bool held;
static ktime_t taken;

// The writers' waits, as they have timed them.
static long waited_us;
module_param(waited_us, long, 0644);

static __always_inline bool spins(void) { return kind >= RWLOCK && !IS_ENABLED(CONFIG_PREEMPT_RT); }

static __always_inline void take(bool holder) {
  if (kind == MUTEX) mutex_lock(lock);
  if (kind == READ_AFTER_WRITER || kind == WRITE_AFTER_READER) {
    (holder == (kind == READ_AFTER_WRITER) ? down_write : down_read)(lock);
  }
  if (kind == SEMAPHORE) down(lock);
  if (kind == RWLOCK) write_lock_irq((rwlock_t*)lock);
  if (kind == SPINLOCK) spin_lock_irq(lock);
}

static __always_inline void give(bool holder) {
  if (kind == MUTEX) mutex_unlock(lock);
  if (kind == READ_AFTER_WRITER || kind == WRITE_AFTER_READER) {
    (holder == (kind == READ_AFTER_WRITER) ? up_write : up_read)(lock);
  }
  if (kind == SEMAPHORE) up(lock);
  if (kind == RWLOCK) write_unlock_irq((rwlock_t*)lock);
  if (kind == SPINLOCK) spin_unlock_irq(lock);
}

static int rest(void) {
  while (!kthread_should_stop()) schedule_timeout_interruptible(1);
  return 0;
}

static int contender_hold(void* unused) {
  take(true);
  WRITE_ONCE(taken, ktime_get());
  smp_store_release(&held, true);
  if (kind < RWLOCK) msleep(hold_ms);
  for (const ktime_t end = ktime_add_ms(ktime_get(), hold_ms);
       kind >= RWLOCK && ktime_get() < end;) {
    cpu_relax();
  }
  give(true);
  return rest();
}

static int contender_go_first(void* unused) {
  while (!READ_ONCE(held)) cond_resched();
  take(false);
  give(false);
  return rest();
}

static bool is_first_spinning(void) {
#ifdef CONFIG_PREEMPT_RT
  return true;
#else
  // Either that, or the lock is free again.
  return atomic_read(&((spinlock_t*)lock)->rlock.raw_lock.val) != _Q_LOCKED_VAL;
#endif
}

static struct task_struct* start_on(int cpu, int (*run)(void*), const char* name) {
  struct task_struct* thread = kthread_create(run, NULL, "%s", name);
  if (IS_ERR(thread)) return NULL;
  kthread_bind(thread, cpu);
  wake_up_process(thread);
  return thread;
}

static NAMED int contender_wait(void) {
  WRITE_ONCE(held, false);
  struct task_struct* first =
      kind == SPINLOCK && spins() ? start_on(2, contender_go_first, "first") : NULL;
  struct task_struct* holder = start_on(0, contender_hold, "holder");
  if (!holder) return -ENOMEM;
  while (!smp_load_acquire(&held) || (first && !is_first_spinning())) cond_resched();
  // The writer may have been kept from its CPU until the hold was nearly over.
  const ktime_t asked = ktime_get();
  const bool in_time = ktime_ms_delta(asked, READ_ONCE(taken)) < hold_ms / 2;
  if (in_time) {
    take(false);
    waited_us += ktime_us_delta(ktime_get(), asked);
    give(false);
  }
  if (first) kthread_stop(first);
  kthread_stop(holder);
  return in_time ? 0 : -EAGAIN;
}

static ssize_t contender_write(struct file* file, const char __user* from, size_t size,
                               loff_t* at) {
  struct inode* inode = file_inode(file);
  const struct {
    const char* name;
    enum kind kind;
    void* lock;
  } locks[] = {
      {"mutex", MUTEX, &contender_mutex},
      {"member", MUTEX, &contender_state.lock},
      {"allocated", MUTEX, allocated},
      {"read", READ_AFTER_WRITER, &contender_rwsem},
      {"write", WRITE_AFTER_READER, &contender_rwsem},
      {"semaphore", SEMAPHORE, &contender_semaphore},
      {"rwlock", RWLOCK, &contender_rwlock},
      {"spinlock", SPINLOCK, &contender_spinlock},
      {"mmap_lock", READ_AFTER_WRITER, &current->mm->mmap_lock},
      {"parent", READ_AFTER_WRITER, &current->real_parent->mm->mmap_lock},
      {"i_rwsem", READ_AFTER_WRITER, &inode->i_rwsem},
      {"i_mmap_rwsem", READ_AFTER_WRITER, &inode->i_data.i_mmap_rwsem},
      {"i_lock", SPINLOCK, &inode->i_lock},
      {"i_pages", SPINLOCK, &inode->i_data.i_pages.xa_lock},
      {"page_table_lock", SPINLOCK, &current->mm->page_table_lock},
      {"siglock", SPINLOCK, &current->sighand->siglock},
      {"file_lock", SPINLOCK, &current->files->file_lock},
      // The first zone of a node is hardly ever used.
      {"zone_lock", SPINLOCK, &NODE_DATA(0)->node_zones[0].lock},
  };
  char text[64] = {};
  char name[32];
  if (copy_from_user(text, from, min(size, sizeof(text) - 1))) return -EFAULT;
  if (sscanf(text, "%31s %u", name, &hold_ms) != 2) return -EINVAL;
  for (int i = 0; i < ARRAY_SIZE(locks); i++) {
    if (strcmp(name, locks[i].name) != 0) continue;
    kind = locks[i].kind;
    lock = locks[i].lock;
    int failure = -EAGAIN;
    while (failure == -EAGAIN && !signal_pending(current)) failure = contender_wait();
    return failure ?: size;
  }
  return -EINVAL;
}

static const struct proc_ops contender_ops = {.proc_write = contender_write};

static int __init contender_init(void) {
  allocated = kmalloc(sizeof(*allocated), GFP_KERNEL);
  if (!allocated) return -ENOMEM;
  mutex_init(allocated);
  mutex_init(&contender_state.lock);
  sema_init(&contender_semaphore, 1);
  return proc_create("contender", 0200, NULL, &contender_ops) ? 0 : -ENOMEM;
}

static void __exit contender_exit(void) {
  remove_proc_entry("contender", NULL);
  kfree(allocated);
}

module_init(contender_init);
module_exit(contender_exit);
MODULE_DESCRIPTION("kheat test: known waits for each kind of lock");
MODULE_LICENSE("GPL");
