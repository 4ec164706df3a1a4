#include "daemon/alerts/rules/subject.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "common/error.h"
#include "common/glob.h"
#include "common/text.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/findings/finding_rules.h"

namespace kheat {
namespace {

constexpr std::size_t kLongestSubjectPattern = 4096;

// The kind that "[kind:]glob" gives.
std::optional<ImageKind> kind_given_by(std::string_view pattern) {
  const std::size_t colon = pattern.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  return image_kind_named(lower_case(pattern.substr(0, colon)));
}

std::string finding_in_words(const std::string& id) {
  const FindingRule* finding = finding_rule(id);
  return finding == nullptr ? "finding " + id : in_sentence(finding->title);
}

// Nothing for a key whose names differ from host to host.
std::vector<std::string> fixed_names_of(SubjectKey key) {
  std::vector<std::string> names;
  if (key == SubjectKey::finding) {
    for (const FindingRule& finding : finding_rules()) names.emplace_back(finding.id);
  } else if (key == SubjectKey::subsystem) {
    for (std::size_t i = 1; i < kSubsystemCount; ++i) {
      names.emplace_back(name_of(static_cast<Subsystem>(i)));
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::string_view name_of(SubjectKey key) {
  constexpr std::array<std::string_view, kSubjectKeys.size()> kNames{
      "finding", "function", "module", "subsystem", "cgroup"};
  return kNames.at(static_cast<std::size_t>(key));
}

AlertSubject AlertSubject::of_kind(std::string_view kind, std::string name) {
  for (const SubjectKey key : kSubjectKeys) {
    if (key != SubjectKey::module && kind == name_of(key)) return {key, std::move(name)};
  }
  return {image_kind_named(kind).value_or(ImageKind::unknown), std::move(name)};
}

std::string describe(const AlertSubject& subject) {
  if (subject.key == SubjectKey::finding) return finding_in_words(subject.name);
  if (subject.key == SubjectKey::subsystem) return fmt::format("the {} subsystem", subject.name);
  switch (subject.image) {
    case ImageKind::vmlinux:
      return "the core kernel";
    case ImageKind::builtin:
      return "built-in " + subject.name;
    case ImageKind::bpf:
      return "BPF program " + subject.name;
    case ImageKind::trampoline:
      return "BPF trampoline " + subject.name;
    default:
      return fmt::format("{} {}", subject.kind(), subject.name);
  }
}

bool is_glob(std::string_view pattern) { return pattern.find_first_of("*?[") != pattern.npos; }

bool pattern_fits(const std::string& pattern, const AlertSubject& subject) {
  switch (subject.key) {
    case SubjectKey::module:
      return module_matches(subject.image == ImageKind::vmlinux ? lower_case(pattern) : pattern,
                            subject.image, subject.name);
    case SubjectKey::cgroup:
      return glob_matches(pattern, subject.name) || cgroup_matches(pattern, subject.name);
    case SubjectKey::function:
      return glob_matches(pattern, subject.name);
    default:
      return glob_matches(lower_case(pattern), subject.name);
  }
}

bool pattern_watches(const std::string& pattern, const AlertSubject& subject) {
  if (subject.key == SubjectKey::module && !is_loadable(subject.image)) {
    const bool in_core = subject.image == ImageKind::vmlinux || subject.image == ImageKind::builtin;
    if (!in_core || (is_glob(pattern) && !kind_given_by(pattern))) return false;
  }
  return pattern_fits(pattern, subject);
}

bool is_beyond_rules(std::string_view pattern) {
  if (const std::optional<ImageKind> kind = kind_given_by(pattern)) {
    return kind == ImageKind::unknown || kind == ImageKind::user;
  }
  const std::string name = lower_case(pattern);
  return name == kUnknownName || name == kGuestName;
}

void check_pattern(SubjectKey key, const std::string& pattern) {
  if (pattern.empty() || pattern.size() > kLongestSubjectPattern) {
    throw UsageError(fmt::format("a pattern has 1 to {} bytes", kLongestSubjectPattern), {},
                     R"(write a name, or a glob such as "nf_*")");
  }
  const std::vector<std::string> names = fixed_names_of(key);
  const auto is_named = [&](const std::string& name) { return pattern_fits(pattern, {key, name}); };
  if (names.empty() || std::ranges::any_of(names, is_named)) return;
  throw UsageError(
      fmt::format("{} is not a {} that rules can watch", in_quotes(pattern), name_of(key)), {},
      fmt::format("use one of {}", fmt::join(names, ", ")));
}

}  // namespace kheat
