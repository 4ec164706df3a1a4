#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "bpf/unwind/table_format.h"
#include "bpf/unwind/user_stack.h"
#include "daemon/perf_data/format/records.h"
#include "daemon/perf_data/naming/recorded_files.h"
#include "daemon/symbols/user/address_space.h"

namespace kheat::perf {

// The rule for a place in a file. The table is not trusted: whatever it holds, no read leaves it.
unwind_rule rule_in_table(std::string_view table, std::uint64_t file_offset);

// The user's program counter in a sample with registers, on any architecture that kheat knows.
std::optional<std::uint64_t> sampled_pc(const Sample& sample, const perf_event_attr& attr,
                                        std::string_view architecture);

// Walks the copy of a stack that perf record --call-graph dwarf has taken, by the tables that the
// BPF walker uses, and gives `frames` as that does. The sample must be of 64-bit code for kheat's
// own architecture. The code itself is not at hand, so where the BPF walker would look at it, this
// follows the frame pointer or cuts the stack.
user_stack_end walk_stack_copy(const Sample& sample, const perf_event_attr& attr,
                               const user::AddressSpace& space, RecordedFiles& files,
                               std::vector<std::uint64_t>& frames);

}  // namespace kheat::perf
