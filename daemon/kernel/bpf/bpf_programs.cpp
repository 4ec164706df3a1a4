#include "daemon/kernel/bpf/bpf_programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/kernel/bpf/bpf_objects.h"

namespace kheat {
namespace {

// BTF has each function's whole name, where the program's own is cut to 15 characters.
void name_from_btf(std::uint32_t btf_id, const std::vector<bpf_func_info>& described,
                   std::vector<JitedFunction>& functions) {
  if (btf_id == 0 || described.size() > functions.size()) return;
  const BpfTypes types = owned_types(btf__load_from_kernel_by_id(btf_id));
  for (std::size_t i = 0; i < described.size(); ++i) {
    std::string name = name_of_function(types, described[i].type_id);
    if (!name.empty()) functions[i].name = std::move(name);
  }
}

}  // namespace

std::optional<std::vector<std::uint32_t>> bpf_program_ids() {
  std::vector<std::uint32_t> ids;
  for (std::uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) ids.push_back(id);
  if (errno != ENOENT) return std::nullopt;
  return ids;
}

std::optional<JitedProgram> read_bpf_program(std::uint32_t id) {
  const UniqueFd fd(bpf_prog_get_fd_by_id(id));
  bpf_prog_info counts{};
  if (!read_object_info(fd.get(), counts) || counts.nr_jited_ksyms == 0) return std::nullopt;

  std::vector<std::uint64_t> addresses(counts.nr_jited_ksyms);
  std::vector<std::uint32_t> sizes(counts.nr_jited_ksyms);
  std::vector<bpf_func_info> described(counts.nr_func_info);
  bpf_prog_info info{};
  info.nr_jited_ksyms = info.nr_jited_func_lens = counts.nr_jited_ksyms;
  info.jited_ksyms = reinterpret_cast<std::uintptr_t>(addresses.data());
  info.jited_func_lens = reinterpret_cast<std::uintptr_t>(sizes.data());
  info.nr_func_info = counts.nr_func_info;
  info.func_info_rec_size = sizeof(bpf_func_info);
  info.func_info = reinterpret_cast<std::uintptr_t>(described.data());
  if (!read_object_info(fd.get(), info) || addresses[0] == 0 || sizes[0] == 0) return std::nullopt;

  JitedProgram program{id, to_hex({reinterpret_cast<const char*>(info.tag), sizeof(info.tag)})};
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    program.functions.push_back({addresses[i], sizes[i]});
  }
  program.functions[0].name.assign(info.name, ::strnlen(info.name, sizeof(info.name)));
  name_from_btf(info.btf_id, described, program.functions);
  return program;
}

}  // namespace kheat
