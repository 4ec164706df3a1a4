#pragma once

#include <cstdint>
#include <vector>

#include "bpf/user_stack_table.h"
#include "daemon/helper/parse/elf/frame_entries.h"

namespace kheat::user {

// The rule that holds from this address until the next row's.
struct UnwindRow {
  std::uint64_t address = 0;
  unwind_rule rule{};
};

inline unwind_rule rule_of_kind(unwind_kind kind) { return {.kind = static_cast<__u8>(kind)}; }

// The usual rule: the return address lies just below `base` + `offset`.
inline unwind_rule rule_from_register(std::uint8_t base, std::int32_t offset, std::int16_t rbp) {
  return {.offset = offset,
          .kind = UNWIND_REGISTER,
          .base = base,
          .return_register = UNWIND_RIP,
          .return_address = -8,
          .rbp = rbp};
}

// Runs an entry's instructions, and appends its rows in order of address. What the walker cannot
// follow becomes UNWIND_UNSUPPORTED.
void append_rows(const FrameEntry& entry, std::vector<UnwindRow>& rows);

}  // namespace kheat::user
