#include "daemon/helper/parse/disassembler.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "common/error.h"
#include "daemon/helper/parse/disassembly/listers.h"
#include "daemon/isa/isa.h"

namespace kheat::code {
namespace {

// A package brings its own, beside kheat-helper.
void* load_capstone() {
  const std::string soname = fmt::format("libcapstone.so.{}", CS_API_MAJOR);
  void* bundled = ::dlopen(("$ORIGIN/" + soname).c_str(), RTLD_NOW);
  return bundled != nullptr ? bundled : ::dlopen(soname.c_str(), RTLD_NOW);
}

template <typename Function>
Function* capstone_function(const char* name) {
  // It stays loaded: the process ends with its job.
  static void* const library = load_capstone();
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error(fmt::format("libcapstone{} is not installed", CS_API_MAJOR));
  return reinterpret_cast<Function*>(function);
}

struct Lister {
  const isa::InstructionSet* instruction_set;
  cs_arch architecture;
  cs_mode mode;
  std::vector<Instruction> (*list)(const KeptCode& code, const Decode& decode);
};

constexpr std::array kListers{
    Lister{&isa::kX86, CS_ARCH_X86, CS_MODE_64, list_x86},
    Lister{&isa::kArm64, CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, list_arm64}};

const Lister* lister_of(std::string_view architecture) {
  for (const Lister& lister : kListers) {
    if (lister.instruction_set->name == architecture) return &lister;
  }
  return nullptr;
}

}  // namespace

struct Disassembler::Capstone {
  decltype(&cs_open) open = capstone_function<decltype(cs_open)>("cs_open");
  decltype(&cs_option) option = capstone_function<decltype(cs_option)>("cs_option");
  decltype(&cs_malloc) allocate = capstone_function<decltype(cs_malloc)>("cs_malloc");
  decltype(&cs_disasm_iter) step = capstone_function<decltype(cs_disasm_iter)>("cs_disasm_iter");
  decltype(&cs_free) free = capstone_function<decltype(cs_free)>("cs_free");
  decltype(&cs_close) close = capstone_function<decltype(cs_close)>("cs_close");
};

Disassembler::Disassembler(bool att_syntax)
    : capstone_(std::make_unique<Capstone>()), att_syntax_(att_syntax) {}

Disassembler::~Disassembler() = default;

bool Disassembler::knows(std::string_view architecture) {
  return lister_of(architecture) != nullptr;
}

std::vector<Instruction> Disassembler::disassemble(const KeptCode& code) const {
  const Lister* lister = lister_of(code.architecture);
  csh handle = 0;
  if (lister == nullptr || capstone_->open(lister->architecture, lister->mode, &handle) != 0) {
    throw Error(fmt::format("this build of Capstone lacks {}", code.architecture));
  }
  if (att_syntax_ && lister->architecture == CS_ARCH_X86) {
    capstone_->option(handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
  }
  const auto release = [&](cs_insn* instruction) {
    capstone_->free(instruction, 1);
    capstone_->close(&handle);
  };
  const std::unique_ptr<cs_insn, decltype(release)> scratch(capstone_->allocate(handle), release);
  return lister->list(code, [&](std::string_view bytes) -> std::optional<InstructionText> {
    const auto* next = reinterpret_cast<const std::uint8_t*>(bytes.data());
    std::size_t left = bytes.size();
    std::uint64_t address = 0;
    if (!capstone_->step(handle, &next, &left, &address, scratch.get()) || left != 0) {
      return std::nullopt;
    }
    return InstructionText{scratch->mnemonic, scratch->op_str};
  });
}

std::optional<std::string> reference_text(const KeptCode& code, std::size_t at) {
  const auto found = std::partition_point(code.references.begin(), code.references.end(),
                                          [&](const Reference& each) { return each.at < at; });
  if (found == code.references.end() || found->at != at) return std::nullopt;
  return fmt::format("<{}>", found->name.empty() ? "address" : found->name);
}

}  // namespace kheat::code
