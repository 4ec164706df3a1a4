#include "daemon/kernel/bpf/bpf_attachments.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <net/if.h>

#include <array>
#include <span>

#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/kernel/bpf/bpf_objects.h"
#include "daemon/kernel/cgroups.h"

namespace kheat {
namespace {

using NameBuffer = std::array<char, 512>;

std::string qualified(std::string_view owner, const std::string& function) {
  return function.empty() ? function : fmt::format("{}:{}", owner, function);
}

// "fentry" for BPF_TRACE_FENTRY.
std::string attach_type_name(std::uint32_t type) {
  const char* known = libbpf_bpf_attach_type_str(static_cast<bpf_attach_type>(type));
  std::string_view name = known != nullptr ? known : "hook";
  if (name.starts_with("trace_")) name.remove_prefix(6);
  return std::string(name);
}

std::string interface_name(std::uint32_t index) {
  std::array<char, IF_NAMESIZE> name{};
  return ::if_indextoname(index, name.data()) != nullptr ? std::string(name.data())
                                                         : fmt::format("interface {}", index);
}

// Newer kinds of link than this build knows are described there too.
std::map<std::string, std::string> link_fields(int link) {
  std::map<std::string, std::string> fields;
  for_each_line(fmt::format("/proc/self/fdinfo/{}", link), [&](std::string_view line) {
    const auto colon = line.find(':');
    if (colon == std::string_view::npos) return;
    fields.emplace(line.substr(0, colon), trim(line.substr(colon + 1)));
  });
  return fields;
}

std::string describe_link(int link, const bpf_link_info& info) {
  if (info.type == BPF_LINK_TYPE_CGROUP) {
    const std::string path = CgroupHierarchies::of_this_host().path_of(info.cgroup.cgroup_id);
    return fmt::format("{} of cgroup {}", attach_type_name(info.cgroup.attach_type),
                       path.empty() ? std::to_string(info.cgroup.cgroup_id) : path);
  }
  auto fields = link_fields(link);
  if (fields.contains("tp_name")) return "tracepoint " + fields["tp_name"];
  if (fields.contains("target_name")) return "iterator " + fields["target_name"];
  const std::string& kind = fields["link_type"];
  if (const auto index = parse_integer<std::uint32_t>(fields["ifindex"])) {
    // The link does not say which network namespace its interface is in.
    return fmt::format("{} on interface {}", kind, *index);
  }
  return kind;
}

}  // namespace

std::string TracedNames::name(const TracedFunction& function) {
  if (function.in_program) {
    bpf_prog_info program{};
    if (!read_object_info(UniqueFd(bpf_prog_get_fd_by_id(function.owner)).get(), program)) {
      return {};
    }
    const auto types = owned_types(btf__load_from_kernel_by_id(program.btf_id));
    return qualified("bpf", name_of_function(types, function.type));
  }
  NameBuffer owner{};
  bpf_btf_info info{.name = reinterpret_cast<std::uintptr_t>(owner.data()),
                    .name_len = sizeof(owner)};
  if (function.owner != 0 &&
      (!read_object_info(UniqueFd(bpf_btf_get_fd_by_id(function.owner)).get(), info) ||
       info.kernel_btf == 0)) {
    return {};
  }
  if (!kernel_) kernel_ = owned_types(btf__load_vmlinux_btf());
  if (!kernel_ || function.owner == 0 || std::string_view(owner.data()) == "vmlinux") {
    return name_of_function(kernel_, function.type);
  }
  const auto types = owned_types(btf__load_from_kernel_by_id_split(function.owner, kernel_.get()));
  return qualified(owner.data(), name_of_function(types, function.type));
}

void add_link_attachments(Attachments& found) {
  for (std::uint32_t id = 0; bpf_link_get_next_id(id, &id) == 0;) {
    const UniqueFd link(bpf_link_get_fd_by_id(id));
    bpf_link_info info{};
    if (!read_object_info(link.get(), info) || info.type == BPF_LINK_TYPE_PERF_EVENT) continue;
    if (info.type != BPF_LINK_TYPE_TRACING) {
      found.of_program[info.prog_id].insert(describe_link(link.get(), info));
      continue;
    }
    found.traced_by[info.prog_id].push_back(
        {info.tracing.target_obj_id, info.tracing.target_btf_id});
    found.tracing_kind[info.prog_id] = attach_type_name(info.tracing.attach_type);
  }
}

void add_xdp_attachments(Attachments& found) {
  const std::unique_ptr<struct if_nameindex, decltype(&if_freenameindex)> interfaces(
      ::if_nameindex(), if_freenameindex);
  for (const auto* at = interfaces.get(); at != nullptr && at->if_index != 0; ++at) {
    std::uint32_t program = 0;
    if (bpf_xdp_query_id(static_cast<int>(at->if_index), 0, &program) != 0 || program == 0) {
      continue;
    }
    std::set<std::string>& places = found.of_program[program];
    places.erase(fmt::format("xdp on interface {}", at->if_index));
    places.insert("xdp on " + interface_name(at->if_index));
  }
}

std::size_t add_probe_attachments(std::uint32_t pid, Attachments& found) {
  constexpr std::array<std::string_view, 6> kKinds{"tracepoint", "tracepoint", "kprobe",
                                                   "kretprobe",  "uprobe",     "uretprobe"};
  const std::vector<std::string> descriptors = list_directory(fmt::format("/proc/{}/fd", pid));
  for (const std::string& descriptor : descriptors) {
    NameBuffer name{};
    std::uint32_t size = sizeof(name);
    std::uint32_t program = 0;
    std::uint32_t kind = 0;
    __u64 offset = 0;
    __u64 address = 0;
    if (bpf_task_fd_query(static_cast<int>(pid), parse_integer<int>(descriptor).value_or(-1), 0,
                          name.data(), &size, &program, &kind, &offset, &address) != 0 ||
        kind >= kKinds.size()) {
      continue;
    }
    std::string place =
        fmt::format("{} {}", kKinds.at(kind), size > 0 ? name.data() : "by address");
    if (size > 0 && offset != 0) place += fmt::format("+{:#x}", offset);
    found.of_program[program].insert(std::move(place));
  }
  return descriptors.size();
}

}  // namespace kheat
