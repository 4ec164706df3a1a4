#include "daemon/helper/files/debug_packages.h"

#include <fmt/format.h>

#include <array>

#include "common/text.h"

namespace kheat::code {
namespace {

// {0} is the kernel's release or the package, and {1} the last word of the release.
struct Distribution {
  std::string_view id;
  bool uses_dpkg = false;
  std::string_view for_kernel;
  std::string_view for_package;
};

constexpr std::string_view kAdviceWithDnf =
    "Run dnf debuginfo-install on the package that owns it.";
constexpr Distribution kOtherDistribution{
    "", false, "Install your distribution's debug package for Linux {0}.",
    "Install your distribution's debug package for it."};
constexpr auto kDistributions = std::to_array<Distribution>({
    {"debian", true, "Install linux-image-{0}-dbg.",
     "Install {0}-dbgsym, from Debian's debug archive."},
    {"ubuntu", true, "Install linux-image-{0}-dbgsym, from ddebs.ubuntu.com.",
     "Install {0}-dbgsym, from ddebs.ubuntu.com."},
    {"fedora", false, "Run dnf debuginfo-install kernel-{0}.", kAdviceWithDnf},
    {"rhel", false, "Run dnf debuginfo-install kernel-{0}.", kAdviceWithDnf},
    {"suse", false, "Install kernel-{1}-debuginfo, from the debug repository.",
     "Install the -debuginfo package of the package that owns it."},
    {"arch", false, kOtherDistribution.for_kernel,
     "Install the -debug package of the package that owns it."},
    {"alpine", false, kOtherDistribution.for_kernel,
     "Install the -dbg package of the package that owns it."},
});

// By the ID in os-release, or else by the first known name in ID_LIKE.
const Distribution& distribution_of(std::string_view os_release) {
  for (const std::string_view key : {"ID=", "ID_LIKE="}) {
    for (const std::string_view line : split(os_release, '\n')) {
      if (!line.starts_with(key)) continue;
      std::string ids(line.substr(key.size()));
      std::erase_if(ids, [](char letter) { return letter == '"' || letter == '\''; });
      for (const std::string_view id : split_words(ids)) {
        for (const Distribution& known : kDistributions) {
          if (known.id == id) return known;
        }
      }
    }
  }
  return kOtherDistribution;
}

}  // namespace

std::string kernel_debug_advice(std::string_view os_release, std::string_view kernel_release) {
  const std::string_view flavour = kernel_release.substr(kernel_release.rfind('-') + 1);
  // Proxmox calls itself Debian, and has kernels of its own.
  const Distribution& own = flavour == "pve" ? kOtherDistribution : distribution_of(os_release);
  return fmt::format(fmt::runtime(own.for_kernel), kernel_release, flavour);
}

std::string package_debug_advice(std::string_view os_release, std::string_view package) {
  if (package == "libc6") return "Install libc6-dbg.";
  return fmt::format(fmt::runtime(distribution_of(os_release).for_package), package);
}

bool uses_dpkg(std::string_view os_release) { return distribution_of(os_release).uses_dpkg; }

}  // namespace kheat::code
