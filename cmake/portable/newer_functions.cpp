// Functions that Debian 12's headers declare, and that glibc 2.34 or GCC 11's libstdc++ lacks.
#include <pthread.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>

// glibc has these from 2.36.
int fsopen(const char* name, unsigned flags) noexcept {
  return static_cast<int>(::syscall(SYS_fsopen, name, flags));
}

int fsconfig(int context, unsigned command, const char* key, const void* value, int aux) noexcept {
  return static_cast<int>(::syscall(SYS_fsconfig, context, command, key, value, aux));
}

int fsmount(int context, unsigned flags, unsigned attributes) noexcept {
  return static_cast<int>(::syscall(SYS_fsmount, context, flags, attributes));
}

// GCC 12 gave this a new symbol version, GLIBCXX_3.4.30, when it ceased to be noexcept.
void std::condition_variable::wait(std::unique_lock<std::mutex>& lock) {
  ::pthread_cond_wait(native_handle(), lock.mutex()->native_handle());
}
