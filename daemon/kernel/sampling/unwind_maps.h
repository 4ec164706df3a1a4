#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "bpf/unwind/user_stack.h"
#include "daemon/kernel/bpf/bpf_maps.h"

namespace kheat {

// Whether reading user memory from a sampling interrupt can deadlock this kernel. With hardened
// usercopy, 5.19 began to take a lock there that the interrupted code may hold. Trying it is no
// way to find out, so this goes by uname's release and version. For an earlier release, which may
// have backports, it asks `has_backported_deadlock`.
bool may_deadlock_reading_user_memory(std::string_view release, std::string_view version,
                                      const std::function<bool()>& has_backported_deadlock);

// That question for the running kernel: see UsercopyBackport. Reads all of /proc/kallsyms.
bool running_kernel_has_backported_deadlock();

// The maps of the user stack walker. For one thread. Changes take effect in order, on a thread of
// this object's, because the kernel makes each change of a table wait for a grace period.
class UnwindMaps {
 public:
  UnwindMaps(const BpfMaps& maps, const user_walk_settings& settings);
  ~UnwindMaps();

  // Readable when the walker has sent requests.
  int fd() const;
  std::vector<user_request> take_requests();

  // The kernel memory that a table of this size takes.
  static std::uint64_t bytes_for(std::size_t table_size);

  // Copies the table into the kernel, and binds a first file to it, with `flags` added to the slot.
  // False, with errno set, if it cannot.
  bool load(std::uint32_t slot, std::string_view table, std::uint64_t file_key,
            std::uint32_t flags = 0);
  void unload(std::uint32_t slot);
  void bind(std::uint64_t file_key, std::uint32_t slot);
  void unbind(std::uint64_t file_key);

  // Changes that have yet to take effect.
  std::size_t backlog() const;
  // Changes that the kernel refused, and the errno of the last.
  std::uint64_t failures() const;
  int last_error() const;
  // How many bindings the kernel holds memory for.
  std::uint32_t file_capacity() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
