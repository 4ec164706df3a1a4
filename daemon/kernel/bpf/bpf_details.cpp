#include "daemon/kernel/bpf/bpf_details.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/kernel/bpf/bpf_attachments.h"
#include "daemon/kernel/bpf/bpf_objects.h"
#include "daemon/kernel/bpf/bpf_programs.h"

namespace kheat {
namespace {

constexpr std::size_t kMostPlacesNamed = 8;

bool fill_program_info(std::uint32_t id, bpf_prog_info& info) {
  return read_object_info(UniqueFd(bpf_prog_get_fd_by_id(id)).get(), info);
}

std::string listed_in_short(const std::set<std::string>& entries) {
  const auto shown = static_cast<std::ptrdiff_t>(std::min(entries.size(), kMostPlacesNamed));
  std::string text =
      fmt::format("{}", fmt::join(entries.begin(), std::next(entries.begin(), shown), ", "));
  if (entries.size() > kMostPlacesNamed) {
    text += fmt::format(" and {} more", entries.size() - kMostPlacesNamed);
  }
  return valid_utf8(text);
}

// A trampoline is named after its key: the owner's id, a bit for the kernel's BTF, and the type.
// Linux 5.10 has no modules' BTF, and gives the kernel's functions neither an owner nor that bit.
std::optional<TracedFunction> function_traced_by(std::string_view trampoline) {
  constexpr std::string_view kPrefix = "bpf_trampoline_";
  constexpr std::uint32_t kInKernel = 1U << 31U;
  if (!trampoline.starts_with(kPrefix)) return std::nullopt;
  const auto key = parse_integer<std::uint64_t>(split(trampoline.substr(kPrefix.size()), '_')[0]);
  if (!key) return std::nullopt;
  const auto low = static_cast<std::uint32_t>(*key);
  return TracedFunction{static_cast<std::uint32_t>(*key >> 32U), low & ~kInKernel,
                        (low & kInKernel) == 0 && low != *key};
}

std::string_view trampoline_type(std::string_view name) {
  if (name.starts_with("bpf_trampoline_")) return "BPF trampoline";
  if (name.starts_with("bpf_dispatcher_")) return "BPF dispatcher";
  if (name.starts_with("bpf__")) return "struct_ops trampoline";
  return name.starts_with("kprobe_") ? "kprobe slots" : "ftrace trampoline";
}

// The process in "bpftrace (4242)".
std::optional<std::uint32_t> loader_of(const LoadedImage& image) {
  const auto loader = image.details.find("loaded_by");
  if (loader == image.details.end() || !loader->second.ends_with(')')) return std::nullopt;
  const std::string_view text = loader->second;
  const std::size_t from = text.rfind('(') + 1;
  return parse_integer<std::uint32_t>(text.substr(from, text.size() - 1 - from));
}

// Shares the searches among the images of one call.
class BpfDescriber {
 public:
  explicit BpfDescriber(std::size_t most_descriptors) : descriptors_left_(most_descriptors) {
    add_link_attachments(found_);
  }

  void describe_program(LoadedImage& image) {
    const std::uint32_t id = parse_integer<std::uint32_t>(image.details["id"]).value_or(0);
    bpf_prog_info info{};
    if (!fill_program_info(id, info)) return;
    const char* type = libbpf_bpf_prog_type_str(static_cast<bpf_prog_type>(info.type));
    image.details["type"] = type != nullptr ? type : fmt::format("type {}", info.type);
    if (info.type == BPF_PROG_TYPE_XDP) add_xdp_attachments(found_);
    if (info.type == BPF_PROG_TYPE_KPROBE || info.type == BPF_PROG_TYPE_TRACEPOINT) {
      find_probes(id, loader_of(image));
    }
    std::set<std::string> places = found_.of_program[id];
    for (const TracedFunction& function : found_.traced_by[id]) {
      const std::string kind =
          info.type == BPF_PROG_TYPE_EXT ? "freplace" : found_.tracing_kind[id];
      const std::string name = name_of_target(function, info);
      places.insert(name.empty() ? kind : fmt::format("{} {}", kind, name));
    }
    if (!places.empty()) image.details["attached_to"] = listed_in_short(places);
  }

  void describe_trampoline(LoadedImage& image) {
    image.details["type"] = trampoline_type(image.name);
    const auto traced = function_traced_by(image.name);
    if (!traced) return;
    if (const std::string name = names_.name(*traced); !name.empty()) {
      image.details["attached_to"] = valid_utf8(name);
    }
    std::set<std::string> programs;
    for (const auto& [id, functions] : found_.traced_by) {
      for (const TracedFunction& function : functions) {
        if (function.owner != traced->owner || function.type != traced->type) continue;
        if (const auto program = read_bpf_program(id)) programs.insert(program->functions[0].name);
      }
    }
    if (!programs.empty()) image.details["programs"] = listed_in_short(programs);
  }

 private:
  // A link does not say whether its id is that of a BTF object or of a program. It is a program's
  // if it differs from the id of the BTF that the tracing program attaches to. Before Linux 6.0
  // that is not told, and a name is given only if one reading alone leads to a function.
  // Before 5.13 a link has no target at all.
  std::string name_of_target(TracedFunction function, const bpf_prog_info& tracer) {
    if (function.type == 0) return {};
    const bool replaces = tracer.type == BPF_PROG_TYPE_EXT;
    if (replaces || tracer.attach_btf_id != 0) {
      function.in_program = replaces || tracer.attach_btf_obj_id != function.owner;
      return names_.name(function);
    }
    const std::string in_kernel = names_.name({function.owner, function.type, false});
    const std::string in_program = names_.name({function.owner, function.type, true});
    return in_kernel.empty() != in_program.empty() ? in_kernel + in_program : "";
  }

  void find_probes(std::uint32_t program, std::optional<std::uint32_t> loader) {
    if (loader) add_probe_attachments(*loader, found_);
    if (!found_.of_program[program].empty() || descriptors_left_ == 0) return;
    for (const std::string& entry : list_directory("/proc")) {
      const auto pid = parse_integer<std::uint32_t>(entry);
      if (!pid || descriptors_left_ == 0) continue;
      descriptors_left_ -= std::min(descriptors_left_, 1 + add_probe_attachments(*pid, found_));
    }
    descriptors_left_ = 0;
  }

  Attachments found_;
  TracedNames names_;
  std::size_t descriptors_left_;
};

}  // namespace

std::vector<JitedLine> read_bpf_lines(std::uint32_t program_id) {
  bpf_prog_info counts{};
  if (!fill_program_info(program_id, counts) || counts.nr_jited_line_info == 0) return {};
  std::vector<bpf_line_info> described(counts.nr_line_info);
  std::vector<std::uint64_t> addresses(counts.nr_line_info);
  bpf_prog_info info{};
  info.nr_line_info = info.nr_jited_line_info = counts.nr_line_info;
  info.line_info_rec_size = sizeof(bpf_line_info);
  info.jited_line_info_rec_size = sizeof(std::uint64_t);
  info.line_info = reinterpret_cast<std::uintptr_t>(described.data());
  info.jited_line_info = reinterpret_cast<std::uintptr_t>(addresses.data());
  if (!fill_program_info(program_id, info)) return {};
  const BpfTypes types = owned_types(btf__load_from_kernel_by_id(info.btf_id));
  std::vector<JitedLine> lines;
  for (std::size_t i = 0; types && i < described.size(); ++i) {
    lines.push_back({addresses[i], text_at(types, described[i].file_name_off),
                     BPF_LINE_INFO_LINE_NUM(described[i].line_col),
                     text_at(types, described[i].line_off)});
  }
  return lines;
}

void describe_bpf_code(std::span<LoadedImage> images, std::size_t most_descriptors) {
  if (images.empty()) return;
  BpfDescriber describer(most_descriptors);
  for (LoadedImage& image : images) {
    if (image.kind == ImageKind::bpf) describer.describe_program(image);
    if (image.kind == ImageKind::trampoline) describer.describe_trampoline(image);
  }
}

}  // namespace kheat
