#include "daemon/isa/isa.h"

namespace kheat::isa {

const InstructionSet* instruction_set_of(std::uint16_t elf_machine) {
  for (const InstructionSet* each : {&kX86, &kArm64}) {
    if (each->elf_machine == elf_machine) return each;
  }
  return nullptr;
}

}  // namespace kheat::isa
