#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/kept_code.h"
#include "daemon/model/listing.h"

namespace kheat::code {

// Capstone, loaded on demand: its tables take megabytes in every process that links it. Made before
// entering the sandbox, and used inside it.
class Disassembler {
 public:
  // Throws Error if the library is not installed.
  explicit Disassembler(bool att_syntax);
  ~Disassembler();

  // A reference reads <name> or <address>. An instruction that Capstone does not know is given as
  // its bytes.
  std::vector<Instruction> disassemble(const KeptCode& code) const;

 private:
  struct Capstone;
  std::unique_ptr<Capstone> capstone_;
};

// For Capstone's cs_open() and CS_OPT_SYNTAX.
struct CapstoneSetup {
  unsigned architecture = 0;
  unsigned mode = 0;
  unsigned syntax = 0;
};

struct InstructionText {
  std::string mnemonic;
  std::string operands;
};

// Nothing unless the bytes are exactly one instruction that Capstone knows.
using Decode = std::function<std::optional<InstructionText>(std::string_view bytes)>;

// Each architecture defines these two, in arch/. The second splits the code into instructions, and
// puts the names of its references into their text.
CapstoneSetup capstone_setup(bool att_syntax);
std::vector<Instruction> list_instructions(const KeptCode& code, const Decode& decode);

}  // namespace kheat::code
