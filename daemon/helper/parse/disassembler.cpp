#include "daemon/helper/parse/disassembler.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <optional>

#include "common/error.h"
#include "daemon/arch/arch.h"

namespace kheat::code {
namespace {

template <typename Function>
Function* capstone_function(const char* name) {
  // It stays loaded: the process ends with its job.
  static void* const library =
      ::dlopen(fmt::format("libcapstone.so.{}", CS_API_MAJOR).c_str(), RTLD_NOW);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error(fmt::format("libcapstone{} is not installed", CS_API_MAJOR));
  return reinterpret_cast<Function*>(function);
}

}  // namespace

struct Disassembler::Capstone {
  std::optional<InstructionText> decode(std::string_view bytes) const {
    const auto* next = reinterpret_cast<const std::uint8_t*>(bytes.data());
    std::size_t left = bytes.size();
    std::uint64_t address = 0;
    if (!step(handle, &next, &left, &address, scratch) || left != 0) return std::nullopt;
    return InstructionText{scratch->mnemonic, scratch->op_str};
  }

  decltype(&cs_disasm_iter) step = capstone_function<decltype(cs_disasm_iter)>("cs_disasm_iter");
  decltype(&cs_free) free = capstone_function<decltype(cs_free)>("cs_free");
  decltype(&cs_close) close = capstone_function<decltype(cs_close)>("cs_close");
  csh handle = 0;
  cs_insn* scratch = nullptr;
};

Disassembler::Disassembler(bool att_syntax) : capstone_(std::make_unique<Capstone>()) {
  csh& handle = capstone_->handle;
  const CapstoneSetup setup = capstone_setup(att_syntax);
  if (capstone_function<decltype(cs_open)>("cs_open")(static_cast<cs_arch>(setup.architecture),
                                                      static_cast<cs_mode>(setup.mode),
                                                      &handle) != 0) {
    throw Error(fmt::format("this build of Capstone lacks {}", arch::kName));
  }
  capstone_function<decltype(cs_option)>("cs_option")(handle, CS_OPT_SYNTAX, setup.syntax);
  capstone_->scratch = capstone_function<decltype(cs_malloc)>("cs_malloc")(handle);
}

Disassembler::~Disassembler() {
  capstone_->free(capstone_->scratch, 1);
  capstone_->close(&capstone_->handle);
}

std::vector<Instruction> Disassembler::disassemble(const KeptCode& code) const {
  return list_instructions(code,
                           [this](std::string_view bytes) { return capstone_->decode(bytes); });
}

}  // namespace kheat::code
