#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/catalog.h"

// What alerts are about, and the patterns that name it. Pure functions.
namespace kheat {

// The keys by which a rule chooses its samples. Of those that a rule has, the first in this order
// says what it alerts on.
enum class SubjectKey : std::uint8_t { finding, function, module, subsystem, cgroup };
inline constexpr std::array kSubjectKeys{SubjectKey::finding, SubjectKey::function,
                                         SubjectKey::module, SubjectKey::subsystem,
                                         SubjectKey::cgroup};

// As the configuration spells it.
std::string_view name_of(SubjectKey key);

// No list is empty.
using SubjectPatterns = std::map<SubjectKey, std::vector<std::string>>;

// One thing whose cost a rule follows. All builds and loads of a module are one.
struct AlertSubject {
  SubjectKey key = SubjectKey::module;
  ImageKind image = ImageKind::unknown;  // for the key `module`
  std::string name;

  AlertSubject() = default;
  AlertSubject(ImageKind kind, std::string its_name) : image(kind), name(std::move(its_name)) {}
  AlertSubject(SubjectKey its_key, std::string its_name)
      : key(its_key), name(std::move(its_name)) {}
  // The reverse of kind().
  static AlertSubject of_kind(std::string_view kind, std::string name);

  // "module", "bpf", "builtin", "finding" and so on.
  std::string_view kind() const {
    return key == SubjectKey::module ? name_of(image) : name_of(key);
  }
  // A module, BPF program or built-in: code that calls, and is called by, other such code.
  bool is_module() const { return is_loadable(image) || image == ImageKind::builtin; }
  // Data from before the kernel's functions had owners does not show its cost.
  bool needs_owners() const { return image == ImageKind::builtin || key == SubjectKey::subsystem; }

  auto operator<=>(const AlertSubject&) const = default;
};

// "module zfs", "the memory subsystem" or "a fork storm".
std::string describe(const AlertSubject& subject);

bool is_glob(std::string_view pattern);

// Whether a pattern for the subject's key fits it. Filters and `exclude` ask this.
bool pattern_fits(const std::string& pattern, const AlertSubject& subject);

// Whether a rule with this pattern watches the subject. The core kernel's cost is no module's, so a
// glob reaches vmlinux or a built-in only if it gives that kind.
bool pattern_watches(const std::string& pattern, const AlertSubject& subject);

// Whether a `module` pattern names code that no rule can watch: [unknown] or user files.
bool is_beyond_rules(std::string_view pattern);

// Throws UsageError if the pattern can name nothing on any host.
void check_pattern(SubjectKey key, const std::string& pattern);

}  // namespace kheat
