// Waits on behalf of whoever writes a word to /proc/locker:
//
//   contend   a kernel thread holds a mutex for a second, and the writer waits for it
//   ponder    the writer waits for half a second in a function that no table of causes knows
//   ab, ba    takes two mutexes in that order: two writers deadlock until one is killed
//   mmap      the writer holds its own mmap_lock until it is killed
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/proc_fs.h>
#include <linux/uaccess.h>

#define NAMED __attribute__((noipa))

static DEFINE_MUTEX(mutex_a);
static DEFINE_MUTEX(mutex_b);
static DECLARE_COMPLETION(held);
static ktime_t asked;

// How long the last contender waited for the mutex. Its write also waits for the holder to start
// and to end, and for a CPU.
static long waited_us;
module_param(waited_us, long, 0444);

static int locker_hold(void* unused) {
  mutex_lock(&mutex_a);
  complete(&held);
  msleep(1000);
  waited_us = ktime_us_delta(ktime_get(), READ_ONCE(asked));
  mutex_unlock(&mutex_a);
  while (!kthread_should_stop()) msleep(1);
  return 0;
}

static NAMED int locker_contend(void) {
  struct task_struct* holder = kthread_run(locker_hold, NULL, "holder");
  if (IS_ERR(holder)) return PTR_ERR(holder);
  wait_for_completion(&held);
  WRITE_ONCE(asked, ktime_get());
  mutex_lock(&mutex_a);
  mutex_unlock(&mutex_a);
  return kthread_stop(holder);
}

static NAMED int locker_ponder(void) { return schedule_timeout_uninterruptible(HZ / 2) ? -EIO : 0; }

static NAMED int locker_take_both(struct mutex* first, struct mutex* second) {
  if (mutex_lock_killable(first)) return -EINTR;
  while (!mutex_is_locked(second) && !msleep_interruptible(10)) {
  }
  const int failure = mutex_lock_killable(second);
  if (!failure) mutex_unlock(second);
  mutex_unlock(first);
  return failure;
}

static NAMED int locker_hold_mappings(void) {
  mmap_write_lock(current->mm);
  while (!fatal_signal_pending(current)) schedule_timeout_killable(MAX_SCHEDULE_TIMEOUT);
  mmap_write_unlock(current->mm);
  return -EINTR;
}

static ssize_t locker_write(struct file* file, const char __user* text, size_t size, loff_t* at) {
  char first = 0;
  int failure = -EINVAL;
  if (size == 0 || get_user(first, text)) return -EFAULT;
  if (first == 'c') failure = locker_contend();
  if (first == 'p') failure = locker_ponder();
  if (first == 'a') failure = locker_take_both(&mutex_a, &mutex_b);
  if (first == 'b') failure = locker_take_both(&mutex_b, &mutex_a);
  if (first == 'm') failure = locker_hold_mappings();
  return failure ? failure : size;
}

static const struct proc_ops locker_ops = {.proc_write = locker_write};

static int __init locker_init(void) {
  return proc_create("locker", 0200, NULL, &locker_ops) ? 0 : -ENOMEM;
}

static void __exit locker_exit(void) { remove_proc_entry("locker", NULL); }

module_init(locker_init);
module_exit(locker_exit);
MODULE_DESCRIPTION("kheat test: contended and deadlocked mutexes");
MODULE_LICENSE("GPL");
