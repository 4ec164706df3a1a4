#include <algorithm>

#include "daemon/symbols/user/elf/indexer.h"
#include "daemon/symbols/user/elf/table_builder.h"
#include "daemon/symbols/user/elf/unwind_rows.h"

namespace kheat::user {
namespace {

// Less than this between two functions is alignment.
constexpr std::uint64_t kSmallestFunction = 16;
// How far the code at a file's entry point is taken to reach, if no symbol says.
constexpr std::uint64_t kEntryPointSize = 64;
// How far into a function a compiler may put its prologue.
constexpr std::uint64_t kPrologueReach = 64;

// Rows for a function without call frame information. Following the frame pointer is safe only
// once the function has set it: before, or if it never does, that would skip a caller.
void append_guessed_rows(const CodeSymbol& function, std::string_view code,
                         std::vector<UnwindRow>& rows) {
  const std::uint64_t start = function.start;
  // V8's built-ins run in the frames of JavaScript functions, and always keep the chain.
  if (function.name.starts_with("Builtins_")) {
    rows.push_back({start, rule_of_kind(UNWIND_NONE)});
    return;
  }
  rows.push_back({start, rule_from_register(UNWIND_RSP, 8, UNWIND_SAME)});
  if (function.is_stub) {
    // A lazy stub goes on to push its number.
    if (code.starts_with("\xff\x25")) rows.push_back({start + 7, rule_of_kind(UNWIND_UNSUPPORTED)});
    return;
  }
  const std::string_view head = code.substr(0, kPrologueReach);
  const std::size_t first = head.starts_with("\xf3\x0f\x1e\xfa") ? 4 : 0;
  const std::size_t push = head.find('\x55');
  const std::size_t move =
      std::min(head.find("\x48\x89\xe5", push), head.find("\x48\x8b\xec", push));
  if (push == first && move == push + 1) {
    rows.push_back({start + move, rule_from_register(UNWIND_RSP, 16, -16)});
  } else {
    rows.push_back({start + first + 1, rule_of_kind(UNWIND_UNSUPPORTED)});
  }
  if (move != std::string_view::npos) rows.push_back({start + move + 3, rule_of_kind(UNWIND_NONE)});
}

// Takes described functions in order of address, and fills the gaps between them.
class UnwindCompiler {
 public:
  UnwindCompiler(const ElfFile& file, const std::vector<CodeSymbol>& functions)
      : file_(file), functions_(functions) {}

  template <typename Described>
  void add(const Described& function) {
    if (function.start < covered_) return;
    fill_gap(function.start);
    append_rows(function, rows_);
    flush(function.end);
  }

  void finish(IndexParts& parts) {
    std::uint64_t end = covered_;
    for (const CodeSegment& code : file_.code_segments()) {
      end = std::max(end, code.address + code.size);
    }
    fill_gap(end);
    parts.unwind_table = table_.finish();
    parts.unwind_rows = table_.rows();
  }

 private:
  void fill_gap(std::uint64_t end) {
    const unwind_kind between =
        end - covered_ < kSmallestFunction ? UNWIND_UNSUPPORTED : UNWIND_NONE;
    for (; next_ < functions_.size() && functions_[next_].start < end; ++next_) {
      const CodeSymbol& function = functions_[next_];
      if (function.start < covered_ || function.start == file_.entry_point()) continue;
      fill_unnamed(function.start, between);
      append_guessed_rows(function, file_.bytes_at(function.start).substr(0, function.size), rows_);
      flush(std::min(end, function.start + function.size));
    }
    fill_unnamed(end, between);
  }

  void fill_unnamed(std::uint64_t end, unwind_kind kind) {
    rows_.push_back({covered_, rule_of_kind(kind)});
    // The dynamic loader's entry point has no unwind entry to say that it is a root.
    const std::uint64_t entry = file_.entry_point();
    if (entry != 0 && entry >= covered_ && entry < end) {
      rows_.push_back({entry, rule_of_kind(UNWIND_ROOT)});
      rows_.push_back({entry + kEntryPointSize, rule_of_kind(kind)});
    }
    flush(end);
  }

  void flush(std::uint64_t end) {
    for (const UnwindRow& row : rows_) {
      if (row.address < end) emit(row.address, row.rule);
    }
    rows_.clear();
    emit(end, rule_of_kind(UNWIND_NONE));
    covered_ = end;
  }

  void emit(std::uint64_t address, const unwind_rule& rule) {
    for (const CodeSegment& code : file_.code_segments()) {
      if (address - code.address > code.size) continue;
      table_.add(code.file_offset + (address - code.address), rule);
      return;
    }
  }

  const ElfFile& file_;
  const std::vector<CodeSymbol>& functions_;
  std::size_t next_ = 0;
  std::uint64_t covered_ = 0;
  std::vector<UnwindRow> rows_;
  TableBuilder table_;
};

}  // namespace

void compile_unwind_table(const ElfFile& file, const std::vector<FrameEntry>& entries,
                          const std::vector<GoFunction>& go_functions,
                          const std::vector<CodeSymbol>& functions, IndexParts& parts) {
  UnwindCompiler compiler(file, functions);
  auto go = go_functions.begin();
  for (const FrameEntry& entry : entries) {
    for (; go != go_functions.end() && go->start <= entry.start; ++go) compiler.add(*go);
    compiler.add(entry);
  }
  for (; go != go_functions.end(); ++go) compiler.add(*go);
  compiler.finish(parts);
}

}  // namespace kheat::user
