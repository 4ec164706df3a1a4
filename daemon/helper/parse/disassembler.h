#pragma once

#include <memory>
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

}  // namespace kheat::code
