#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

struct btf;

// Finds what BPF programs are attached to, in words. No text here holds a kernel address.
namespace kheat {

// A function that has a trampoline.
struct TracedFunction {
  std::uint32_t owner = 0;  // the id of the kernel's or a module's BTF, or of a BPF program; or 0
  std::uint32_t type = 0;   // its id in the owner's BTF
  bool in_program = false;

  auto operator<=>(const TracedFunction&) const = default;
};

// Names traced functions. It holds the kernel's BTF, about 5 MB, from first use until it goes.
class TracedNames {
 public:
  // "tcp_sendmsg", "xfs:xfs_iget" or "bpf:count_packets". Empty if unknown.
  std::string name(const TracedFunction& function);

 private:
  std::shared_ptr<btf> kernel_;
};

struct Attachments {
  std::map<std::uint32_t, std::set<std::string>> of_program;  // by its id
  std::map<std::uint32_t, std::vector<TracedFunction>> traced_by;
  std::map<std::uint32_t, std::string> tracing_kind;  // "fentry", "fexit", ...
};

// Three system calls for each link in the system.
void add_link_attachments(Attachments& found);

// Network interfaces with an XDP program, in this network namespace.
void add_xdp_attachments(Attachments& found);

// Kprobes, uprobes and tracepoints among a process's descriptors. Returns how many it looked at.
std::size_t add_probe_attachments(std::uint32_t pid, Attachments& found);

}  // namespace kheat
