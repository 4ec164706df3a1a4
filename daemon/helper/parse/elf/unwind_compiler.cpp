#include <algorithm>
#include <type_traits>
#include <utility>

#include "daemon/helper/parse/elf/indexer.h"
#include "daemon/helper/parse/elf/table_builder.h"
#include "daemon/helper/parse/elf/unwind_rows.h"
#include "daemon/helper/parse/runtimes/v8/builtins.h"

namespace kheat::user {
namespace {

// How far the code at a file's entry point is taken to reach, if no symbol says.
constexpr std::uint64_t kEntryPointSize = 64;
// The code at a label may run on into the next label's, where a return shows what its frame is.
constexpr std::uint64_t kCodeAfterLabel = 16;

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
    if constexpr (std::is_same_v<Described, FrameEntry>) {
      refine_rows(code_between(function.start, function.end), rows_);
    } else if constexpr (std::is_same_v<Described, GoFunction>) {
      if (!function.is_root && (function.switches_stacks || function.name == "crosscall2")) {
        refine_go_rows(function.name, code_between(function.start, function.end), rows_);
      }
    }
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
  std::string_view code_between(std::uint64_t start, std::uint64_t end) const {
    return file_.bytes_at(start).substr(0, end - start);
  }

  void fill_gap(std::uint64_t end) {
    for (; next_ < functions_.size() && functions_[next_].start < end; ++next_) {
      const CodeSymbol& function = functions_[next_];
      if (function.start < covered_ || function.start == file_.entry_point()) continue;
      fill_unnamed(function.start);
      if (function.name.starts_with("Builtins_")) {
        // Those of a V8 that is not known. They run in the frames of JavaScript functions, and
        // always keep the chain.
        rows_.push_back({function.start, rule_of_kind(UNWIND_NONE)});
      } else {
        const std::uint64_t size = function.size + (function.is_label ? kCodeAfterLabel : 0);
        append_guessed_rows(function, code_between(function.start, function.start + size), rows_);
      }
      flush(std::min(end, function.start + function.size));
    }
    fill_unnamed(end);
  }

  void fill_plain(std::uint64_t end) {
    for (const CodeSegment& code : file_.code_segments()) {
      const std::uint64_t from = std::max(covered_, code.address);
      if (from >= end || from - code.address >= code.size) continue;
      append_plain_rows(from, code_between(from, end), rows_);
    }
    flush(end);
  }

  void fill_unnamed(std::uint64_t end) {
    // The dynamic loader's entry point has no unwind entry to say that it is a root.
    const std::uint64_t entry = file_.entry_point();
    if (entry != 0 && entry >= covered_ && entry < end) {
      fill_plain(entry);
      rows_.push_back({entry, rule_of_kind(UNWIND_ROOT)});
      flush(std::min(end, entry + kEntryPointSize));
    }
    fill_plain(end);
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

void compile_unwind_table(const ElfFile& file, const FileFunctions& functions, IndexParts& parts) {
  UnwindCompiler compiler(file, functions.all());
  const std::vector<GoFunction>& go_functions = functions.go_functions();
  auto go = go_functions.begin();
  std::optional<v8::Builtins> builtins = v8::find_builtins(file);
  for (const FrameEntry& entry : functions.entries()) {
    if (builtins && builtins->start <= entry.start) compiler.add(*std::exchange(builtins, {}));
    for (; go != go_functions.end() && go->start <= entry.start; ++go) compiler.add(*go);
    compiler.add(entry);
  }
  for (; go != go_functions.end(); ++go) compiler.add(*go);
  if (builtins) compiler.add(*builtins);
  compiler.finish(parts);
}

}  // namespace kheat::user
