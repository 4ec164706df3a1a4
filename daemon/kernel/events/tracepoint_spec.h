#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The tracepoints that tracefs lists, and how a raw BPF program attaches to each.
namespace kheat {

struct TracepointSpec {
  std::string raw_name;
  std::optional<std::uint32_t> system_call;  // it counts only in this one
  bool under_locks = false;                  // it fires while locks are being taken
};

// As "skb:kfree_skb", in order. Throws Error if tracefs cannot be read.
std::vector<std::string> list_tracepoints();

// Whether tracefs can be read, and has no such tracepoint now. It is far cheaper than the list.
bool lacks_tracepoint(std::string_view name);

// Nothing unless `all` has it. Throws Error for one that BPF cannot attach to by its name.
std::optional<TracepointSpec> find_tracepoint(std::string_view name,
                                              const std::vector<std::string>& all);

// The module that defines it; empty for the core kernel. It reads kallsyms, which takes 0.1 s.
std::string module_of_tracepoint(std::string_view raw_name);

}  // namespace kheat
