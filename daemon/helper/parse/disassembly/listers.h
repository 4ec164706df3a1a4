#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/kept_code.h"
#include "daemon/model/listing.h"

// What the Disassembler needs for each instruction set.
namespace kheat::code {

struct InstructionText {
  std::string mnemonic;
  std::string operands;

  std::string joined() const { return operands.empty() ? mnemonic : mnemonic + ' ' + operands; }
};

// Nothing unless the bytes are exactly one instruction that Capstone knows.
using Decode = std::function<std::optional<InstructionText>(std::string_view bytes)>;

// "<name>" or "<address>", if the number that starts at this offset was blanked.
std::optional<std::string> reference_text(const KeptCode& code, std::size_t at);

// These split the code into instructions, and put the names of its references into their text.
std::vector<Instruction> list_x86(const KeptCode& code, const Decode& decode);
std::vector<Instruction> list_arm64(const KeptCode& code, const Decode& decode);

// The instructions from after Armv8.0 that kernels and C libraries are full of, and that Capstone 4
// lacks: atomics, pointer authentication and branch targets.
std::optional<InstructionText> decode_newer_arm64(std::uint32_t word);

}  // namespace kheat::code
