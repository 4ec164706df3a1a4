#include "client/output/topics.h"

#include <algorithm>

namespace kheat {

bool is_kernel_kind(std::string_view kind) {
  return kind == "vmlinux" || kind == "builtin" || kind == "module" || kind == "bpf" ||
         kind == "trampoline";
}

bool is_script_kind(std::string_view kind) {
  return kind == "python" || kind == "java" || kind == "javascript";
}

bool kernel_share_matters(double kernel_cores, double all_cores) {
  return kernel_cores > 0.1 * all_cores;
}

Topics topics_of(const v1::TopAnswer& answer, const v1::Filter& filter) {
  double kernel = 0;
  double all = 0;
  for (const v1::TopRow& row : answer.rows()) {
    kernel += row.kernel_cores();
    all += row.self_cores();
  }
  const std::string& by = answer.by();
  const bool of_code = by == "function" || by == "line" || by == "module" || by == "context" ||
                       by == "subsystem" || by == "syscall";
  return {.kernel_code = of_code && kernel_share_matters(kernel, all),
          .tasks = by == "process" || !filter.comms().empty()};
}

Topics topics_of(const v1::ModulesAnswer& answer, const v1::Filter& filter) {
  return {.kernel_code = !answer.rows().empty(), .tasks = !filter.comms().empty()};
}

Topics topics_of(const v1::TreeAnswer& answer, const v1::Filter& filter) {
  double heaviest_in_kernel = 0;
  double all = 0;
  for (const v1::TreeNode& node : answer.rows()) {
    if (!node.has_parent()) all += node.total_cores();
    if (is_kernel_kind(node.kind())) {
      heaviest_in_kernel = std::max(heaviest_in_kernel, node.total_cores());
    }
  }
  return {.kernel_code = kernel_share_matters(heaviest_in_kernel, all),
          .tasks = !filter.comms().empty()};
}

}  // namespace kheat
