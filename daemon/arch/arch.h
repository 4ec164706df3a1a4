#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// What the daemon knows about the architecture that it is built for. The build compiles the one
// subfolder that KHEAT_ARCH names. All of it is constants and pure functions, for any thread.
//
// kheatd links this, so parsers of users' files do not belong here: helper/parse/arch/ has those.
// The names that queries need, of every architecture at once, are in model/arch/, and the
// instruction sets in isa/.
namespace kheat::arch {

// As uname gives it, such as "x86_64".
extern const std::string_view kName;
// The e_machine of its ELF files.
extern const std::uint16_t kElfMachine;
// Every instruction starts at a multiple of this many bytes.
extern const std::uint8_t kInstructionAlignment;

// On a processor with several kinds of core, what the name of each kind's PMU starts with.
// Empty if an event must not name its PMU.
extern const std::string_view kHybridPmuPrefix;

// Whether preempt_count is a variable, which BPF finds only if kallsyms lists variables. Otherwise
// it is in each task.
extern const bool kPreemptCountIsVariable;

// Whether the tracers order memory with an atomic add that fetches, which not every kernel has.
extern const bool kTracersNeedAtomicFetch;

// The processor's own interrupts. Each has the tracepoints NAME_entry and NAME_exit, which pass its
// vector.
extern const std::span<const std::string_view> kVectorTracepoints;
// What Linux uses such a vector for. Empty if that is not known.
std::string_view name_of_vector(std::uint32_t vector);

// What the headers that kheat was built with call a system call. Empty if they have no such number.
std::string_view name_of_system_call(std::uint32_t number, bool is_32_bit);

// The labels that only this architecture's kernel has among its functions.
enum class KernelLabel : std::uint8_t {
  none,
  alias,     // a second name for a function that has a better one
  padding,   // the bytes before a function
  boundary,  // the start or the end of a section
};
// Each such label starts with an underscore.
KernelLabel kind_of_label(std::string_view name);

// The kernel reports every BPF trampoline as one page long, though newer kernels pack them between
// other code. This many bytes are always the trampoline's.
extern const std::uint32_t kShortestTrampoline;
// How many bytes of `code` are certain to belong to the trampoline at its start. Nothing if the
// kernel has not written the trampoline yet.
std::optional<std::uint32_t> trampoline_length(std::string_view code);

// The parts of KVM that differ between architectures.
struct KvmNames {
  std::string_view why_not_traced;            // empty if it is traced; otherwise the rest is empty
  std::span<const std::string_view> modules;  // guests can run while one of these is loaded
  // Tracepoints.
  std::string_view guest_state_load;  // KVM_RUN begins
  std::string_view port_access;
  std::string_view doorbell;  // an MMIO write that KVM does not decode
};
extern const KvmNames kKvm;

// What the format file of the kvm_exit tracepoint says. The names of exit reasons come from there,
// so even a newer kernel's are known.
struct ExitFormat {
  std::uint32_t id = 0;
  std::uint32_t reason_offset = 0;
  std::uint32_t isa_offset = 0;  // the field that tells which vendor's list of reasons applies
  std::uint32_t vcpu_offset = 0;
  std::map<std::uint32_t, std::map<std::uint32_t, std::string>> reasons;  // by isa, then by code

  // In lower case, such as "cpuid"; "reason_0x4f" for one that the file does not name.
  std::string reason(std::uint32_t isa, std::uint32_t code) const;
};

// Throws Error if a field is missing.
ExitFormat parse_exit_format(std::string_view text);

}  // namespace kheat::arch
