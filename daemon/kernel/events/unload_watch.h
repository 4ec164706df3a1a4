#pragma once

#include <functional>
#include <string>
#include <thread>

#include "common/unique_fd.h"

namespace kheat {

// Lets go of a module just before rmmod or modprobe looks whether it is in use.
//
// The kernel pins a module for as long as any BPF program or perf event is attached to one of its
// tracepoints. Both tools read the module's use count in sysfs, and give up unless it is 0. So this
// has fanotify hold each opening of that file until `let_go` has returned. Other readers, such as
// lsmod, are let through at once. If the daemon dies, the kernel lets all of them through.
class UnloadWatch {
 public:
  // `let_go` is called on a thread of this object's. Throws Error.
  UnloadWatch(const std::string& module, std::function<void()> let_go);
  ~UnloadWatch();
  UnloadWatch(const UnloadWatch&) = delete;
  UnloadWatch& operator=(const UnloadWatch&) = delete;

 private:
  void serve() const;

  std::function<void()> let_go_;
  UniqueFd openings_;
  UniqueFd stop_;
  std::thread thread_;
};

}  // namespace kheat
