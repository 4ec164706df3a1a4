#include "daemon/symbols/kernel/unreported_code.h"

#include <algorithm>
#include <array>

#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr ClassicFilter kSeccompFilter{"[seccomp filter]", Subsystem::security};
constexpr ClassicFilter kSocketFilter{"[socket filter]", Subsystem::network};

struct FilterRunner {
  std::string_view function;
  ClassicFilter filter;
};

// Compilers inline differently, so some paths have several functions here.
constexpr auto kFilterRunners = std::to_array<FilterRunner>({
    {"seccomp_run_filters", kSeccompFilter},
    {"__seccomp_filter", kSeccompFilter},
    {"__secure_computing", kSeccompFilter},
    {"sk_filter_trim_cap", kSocketFilter},
    {"run_filter", kSocketFilter},
    {"packet_rcv", kSocketFilter},
    {"tpacket_rcv", kSocketFilter},
    {"packet_rcv_fanout", kSocketFilter},
    {"run_bpf_filter", kSocketFilter},
    {"reuseport_select_sock", kSocketFilter},
    {"cls_bpf_classify", {"[tc filter]", Subsystem::network}},
    {"tcf_bpf_act", {"[tc filter]", Subsystem::network}},
    {"bpf_mt", {"[iptables filter]", Subsystem::network}},
    {"bpf_mt_v1", {"[iptables filter]", Subsystem::network}},
    {"ptp_classify_raw", {"[PTP filter]", Subsystem::network}},
});

}  // namespace

std::optional<ClassicFilter> filter_run_by(std::string_view function) {
  const auto* found =
      std::ranges::find(kFilterRunners, portable_name(function), &FilterRunner::function);
  return found != kFilterRunners.end() ? std::optional(found->filter) : std::nullopt;
}

}  // namespace kheat
