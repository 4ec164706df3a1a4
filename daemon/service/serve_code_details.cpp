#include "daemon/collect/collector.h"
#include "daemon/helper/client/lister.h"
#include "daemon/kernel/bpf/bpf_details.h"
#include "daemon/kernel/modules/module_uses.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/views/annotate.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"

namespace kheat {
namespace {

void describe_when_asked(std::span<LoadedImage> images) {
  constexpr std::size_t kMostDescriptorsPerQuery = 500'000;
  if (images.empty() || images.front().kind == ImageKind::module) return;
  describe_bpf_code(images, kMostDescriptorsPerQuery);
}

RunningKernel running_kernel(const Collector* collector) {
  if (collector == nullptr) return {};
  return {describe_when_asked, [collector] { return collector->latest_unloads(); }};
}

}  // namespace

void serve_code_details(RunningDaemon& daemon) {
  const auto annotate = [](const v1::AnnotateRequest& request, const QueryInput& input,
                           const Peer& peer) {
    return annotate_view(request, input, code::lister_for(caller_of(peer), input.cancelled));
  };
  const auto module = [&daemon](const v1::ModuleRequest& request, const QueryInput& input) {
    return module_view(request, input, running_kernel(daemon.collector()));
  };
  const auto unused = [is_live = daemon.collector() != nullptr](
                          const v1::UnusedModulesRequest& request, const QueryInput& input) {
    return unused_modules_view(request, input, is_live ? find_module_uses : FindModuleUses());
  };
  serve_view<v1::AnnotateRequest>(daemon, annotate, {Effort::stacks});
  serve_view<v1::ModuleRequest>(daemon, module, {Effort::stacks});
  serve_view<v1::UnusedModulesRequest>(daemon, unused, {Effort::stacks});
}

}  // namespace kheat
