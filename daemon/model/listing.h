#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "common/nobody.h"
#include "common/time.h"
#include "daemon/model/kept_code.h"

// A function to disassemble, and the result. Plain values, which travel to the helper and back.
namespace kheat::code {

// The user whose permissions decide which files may be read. The default, the user "nobody", may
// read only what everyone may.
struct Caller {
  std::uint32_t uid = kNobody;
  std::uint32_t gid = kNobody;
  std::uint32_t pid = 0;  // to look up its supplementary groups
};

struct ListingJob {
  std::uint8_t kind = 0;  // an ImageKind
  std::string image;
  std::string build_id;
  std::string function;
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  bool att_syntax = false;
  Caller caller;

  KeptCode kept;               // kernel code
  std::string kernel_release;  // as uname gives it

  std::string path;                 // user code: its file, as these processes saw it
  std::vector<std::uint32_t> pids;  // some of them
  WallTime sampled_by{};            // the code had run by this time
};

struct Instruction {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::string text;
  std::int64_t jumps_to = -1;  // within the function
};

// A place in the source.
struct SourceLine {
  std::string file;
  std::uint32_t line = 0;
  std::vector<std::string> inlined;  // outermost first
  std::string text;                  // from BTF

  auto operator<=>(const SourceLine&) const = default;
};

struct LineTable {
  std::vector<SourceLine> lines;
  std::vector<std::uint32_t> of_instruction;  // indexes into `lines`; past its end for none
};

struct Listing {
  std::vector<Instruction> instructions;  // none if the code could not be had
  LineTable table;
  std::string lines_from;
  std::string note;  // why code or lines are missing
  std::string fix;
};

using ListFunction = std::function<Listing(ListingJob)>;

}  // namespace kheat::code
