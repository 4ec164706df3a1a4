#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/model/bounds.h"
#include "daemon/perf_data/naming/kernel_builds.h"
#include "daemon/perf_data/naming/recorded_bpf.h"
#include "daemon/symbols/kernel/kernel_names.h"

namespace kheat::perf {

// The kernel's code during a recording. Which image held an address comes from the file alone, so
// nothing that the reading machine has loaded can get a sample. Symbols are looked for when an
// image is first met.
//
// perf lists the modules once, as it begins. If one is unloaded later, another may get its
// addresses, and no record tells of it. So this watches for signs of that: programs such as rmmod,
// and samples in the kernel's own loader. From then on it names only the modules that are known to
// have stayed.
class RecordedKernel final : public KernelNames {
 public:
  explicit RecordedKernel(const Sources& sources);

  // All of these come in order of time.
  void take(const Record& record, std::uint32_t thread);  // KSYMBOL or BPF_EVENT
  void note_exec(std::string_view program, bool by_kernel, MonoTime time);
  void note_exit(std::string_view program, MonoTime time);
  void note_stack(std::span<const std::uint64_t> stack, std::string_view program, MonoTime time);

  // Samples of one version that are later than settled() get the same names for the same addresses.
  std::uint64_t version() const { return version_; }
  MonoTime settled() const { return settled_; }

  // Why an address has no function's name, if something could give it one.
  std::optional<Bound> lack_at(std::uint64_t address, MonoTime time) const;
  bool has_core_symbols() const;
  // Whether the stack is inside an exec, which makes the user's registers those of another program.
  bool is_in_exec(std::span<const std::uint64_t> stack) const;
  void catalog_done() { bpf_.catalog_done(); }

  const CodeRegion* core() const override;
  const CodeRegion* find(std::uint64_t address, SampleSpan span) const override;
  bool is_unreported(std::uint64_t /*address*/, SampleSpan /*span*/) const override {
    return false;
  }
  const KernelOwners& owners() const override { return owners_; }

 private:
  struct Module {
    RecordedImage image;
    bool has_exact_size = false;  // no other code can lie before its end
    std::optional<CodeRegion> region;
    std::optional<bool> has_stayed;
  };
  enum class Landmark : std::uint8_t { loads_module, frees_module, loads_program };
  struct LandmarkRange {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    Landmark kind{};
  };

  void list_modules();
  void load_core() const;
  bool passes(std::span<const std::uint64_t> stack, Landmark kind) const;
  Module* module_at(std::uint64_t address) const;
  bool may_have_left(Module& module, std::uint64_t address, MonoTime time) const;
  void note_load(MonoTime time);
  void note_unload(MonoTime time);
  void note_change(MonoTime time);

  Sources sources_;
  RecordedImage core_image_;
  RecordedBpf bpf_;
  // These are filled in on first use.
  mutable KernelBuilds builds_;
  mutable std::map<std::uint64_t, Module> modules_;  // by start
  mutable std::optional<CodeRegion> core_;
  mutable std::vector<LandmarkRange> landmarks_;
  mutable KernelOwners owners_;

  bool may_have_unloaded_ = false;
  MonoTime first_load_ = kForever;
  MonoTime first_unload_ = kForever;
  std::uint64_t version_ = 0;
  MonoTime settled_{};
};

}  // namespace kheat::perf
