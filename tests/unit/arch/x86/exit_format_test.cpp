#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "bpf/arch/x86/kvm.h"
#include "common/error.h"
#include "daemon/arch/arch.h"
#include "daemon/base/files.h"

namespace kheat::arch {
namespace {

// As Debian's Linux 6.1 gives it.
std::string exit_format_text() { return read_file(KHEAT_FIXTURES "/kvm_exit.format").value_or(""); }

TEST(ExitFormat, FindsTheFields) {
  const ExitFormat format = parse_exit_format(exit_format_text());
  EXPECT_EQ(format.id, 1439U);
  EXPECT_EQ(format.reason_offset, 8U);
  EXPECT_EQ(format.isa_offset, 24U);
  EXPECT_EQ(format.vcpu_offset, 56U);
}

TEST(ExitFormat, NamesVmxReasonsByTheirLowBits) {
  const ExitFormat format = parse_exit_format(exit_format_text());
  EXPECT_EQ(format.reason(ISA_VMX, 0), "exception_nmi");
  EXPECT_EQ(format.reason(ISA_VMX, 10), "cpuid");
  EXPECT_EQ(format.reason(ISA_VMX, 30), "io");
  EXPECT_EQ(format.reason(ISA_VMX, 48), "ept_violation");
  EXPECT_EQ(format.reason(ISA_VMX, 1U << 26U | 12U), "hlt");
  EXPECT_EQ(format.reason(ISA_VMX, 0x80000021), "failed_entry_invalid_state");
  EXPECT_EQ(format.reason(ISA_VMX, 0x400), "reason_0x400");
}

TEST(ExitFormat, NamesSvmReasonsThatAreSumsOrNegative) {
  const ExitFormat format = parse_exit_format(exit_format_text());
  EXPECT_EQ(format.reason(ISA_SVM, 0), "read_cr0");
  EXPECT_EQ(format.reason(ISA_SVM, 0x4e), "pf_excp");
  EXPECT_EQ(format.reason(ISA_SVM, 0x72), "cpuid");
  EXPECT_EQ(format.reason(ISA_SVM, 0x7b), "io");
  EXPECT_EQ(format.reason(ISA_SVM, 0x400), "npf");
  EXPECT_EQ(format.reason(ISA_SVM, UINT32_MAX), "invalid_guest_state");
}

TEST(ExitFormat, RefusesAnotherArchitecturesRecord) {
  EXPECT_THROW(parse_exit_format("ID: 9\n\tfield:int ret;\toffset:8;\tsize:4;\tsigned:1;\n"),
               Error);
}

RC_GTEST_PROP(ExitFormat, CutTablesNeverGiveAWrongName, ()) {
  const std::string text = exit_format_text();
  const std::size_t cut =
      *rc::gen::resize(100, rc::gen::inRange(text.find("print fmt"), text.size()));
  const ExitFormat whole = parse_exit_format(text);
  const ExitFormat part = parse_exit_format(text.substr(0, cut));
  for (const auto& [code, name] : part.reasons.at(ISA_SVM)) {
    RC_ASSERT(whole.reason(ISA_SVM, code).starts_with(name));
  }
}

}  // namespace
}  // namespace kheat::arch
