#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/kernel_symbols.h"
#include "daemon/symbols/kernel/owners/module_lists.h"
#include "daemon/symbols/kernel/owners/source_marks.h"

namespace kheat {

// The owner of each function of vmlinux, worked out once from what the running kernel shows.
//
// The linker keeps the functions of a file together, and the files of a folder. So:
//  1. A function between two marks of one file is in that file.
//  2. Of the others, one with a well-known name is in the file that such names are in, unless the
//     marks on both sides say that it lies in another part of the tree.
//  3. A function between two that are placed is in the folder that those share. It gets their
//     owner if that is the folder's too, or if they are parts of one built-in.
// Any other function stays open. It keeps 8 bytes for each run of functions with one owner.
class CoreOwners {
 public:
  CoreOwners() = default;
  CoreOwners(const KernelSymbols& symbols, const CoreLayout& layout, const SourceMarks& marks,
             const BuiltinList& builtins);

  // The text for Function::owner of the function that starts at this offset. O(log n).
  std::string_view find(std::uint32_t offset) const;

  // False if the marks show that the build has mixed the files' functions, as link-time
  // optimisation can. Only names are then used.
  bool is_in_link_order() const { return in_link_order_; }
  std::size_t open_functions() const { return open_functions_; }
  std::size_t builtins() const;

 private:
  struct Run {
    std::uint32_t offset;
    std::uint32_t owner;  // in texts_
  };

  std::vector<Run> runs_;
  std::vector<std::string> texts_;
  std::size_t open_functions_ = 0;
  bool in_link_order_ = true;
};

}  // namespace kheat
