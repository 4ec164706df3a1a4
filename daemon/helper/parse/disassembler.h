#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "daemon/model/kept_code.h"
#include "daemon/model/listing.h"

namespace kheat::code {

// Capstone, loaded on demand: its tables take megabytes in every process that links it. Made before
// entering the sandbox, and used inside it.
class Disassembler {
 public:
  // Throws Error if the library is not installed. Only x86 code has a choice of syntax.
  explicit Disassembler(bool att_syntax);
  ~Disassembler();

  // `architecture` is as uname gives it.
  static bool knows(std::string_view architecture);

  // A reference reads <name> or <address>. An instruction that Capstone does not know is given as
  // its bytes. Throws Error unless knows(code.architecture).
  std::vector<Instruction> disassemble(const KeptCode& code) const;

 private:
  struct Capstone;
  std::unique_ptr<Capstone> capstone_;
  bool att_syntax_;
};

}  // namespace kheat::code
