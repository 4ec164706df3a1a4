#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "bpf/unwind/table_format.h"
#include "daemon/helper/parse/elf/frame_entries.h"
#include "daemon/helper/parse/elf/symbols.h"

namespace kheat::user {

// The rule that holds from this address until the next row's.
struct UnwindRow {
  std::uint64_t address = 0;
  unwind_rule rule{};
};

inline unwind_rule rule_of_kind(unwind_kind kind) { return {.kind = static_cast<__u8>(kind)}; }

// Runs an entry's instructions, and appends its rows in order of address. What the walker cannot
// follow becomes UNWIND_UNSUPPORTED.
void append_rows(const FrameEntry& entry, std::vector<UnwindRow>& rows);

// Whether a Go function borrows the system stack to call the vDSO. It keeps its frame pointer.
bool go_calls_vdso(std::string_view function);

// The rule for a Go function that has changed stacks. `own` held before it did.
unwind_rule switched_go_rule(unwind_rule own, unwind_kind kind, std::optional<std::int32_t> addend);

// Each architecture defines the rest, in ../arch/.

// Corrects and completes all the rows of one entry, from its code.
void refine_rows(std::string_view code, std::vector<UnwindRow>& rows);

// Rows for a function without call frame information, guessed from its code. Following the frame
// pointer is safe only once the function has set it: before, or if it never does, that would skip a
// caller.
void append_guessed_rows(const CodeSymbol& function, std::string_view code,
                         std::vector<UnwindRow>& rows);

// Rows for code that has not even a symbol: they say only where the frame pointer may be followed.
void append_plain_rows(std::uint64_t start, std::string_view code, std::vector<UnwindRow>& rows);

// The rule for a Go function while its frame has this size.
unwind_rule rule_of_go_frame(std::string_view function, std::uint32_t size);

// Corrects the rows of a Go function that changes stacks or is called by C. Its frame sizes show
// neither.
void refine_go_rows(std::string_view function, std::string_view code, std::vector<UnwindRow>& rows);

// The addend of an UNWIND_PLT rule, if these operations, which follow a register and an offset, are
// the linker's expression for the CFA in a PLT.
std::optional<std::int64_t> addend_of_plt_expression(std::string_view operations);

}  // namespace kheat::user
