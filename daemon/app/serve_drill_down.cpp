#include "daemon/app/core.h"
#include "daemon/app/features.h"
#include "daemon/kernel/bpf/bpf_details.h"
#include "daemon/query/annotate.h"
#include "daemon/query/module_views.h"

namespace kheat {
namespace {

void describe_when_asked(std::span<LoadedImage> images) {
  constexpr std::size_t kMostDescriptorsPerQuery = 500'000;
  if (images.empty() || images.front().kind == ImageKind::module) return;
  describe_bpf_code(images, kMostDescriptorsPerQuery);
}

}  // namespace

void serve_drill_down(Core& core) {
  core.router().on<v1::AnnotateRequest>([&core](const v1::AnnotateRequest& request, CallPtr call) {
    core.answer_range(
        request.range(), kUsualRange, std::move(call), [request](const Source& source, Call& to) {
          const Peer& peer = to.peer();
          to.send(annotate_view(request, source,
                                {peer.uid, peer.gid, static_cast<std::uint32_t>(peer.pid)}));
        });
  });

  const bool is_live = core.collector() != nullptr;
  core.serve_view<v1::ModuleRequest>(
      [is_live](const v1::ModuleRequest& request, const Source& source) {
        return module_view(request, source, is_live ? describe_when_asked : DescribeLoaded());
      });
  core.serve_view<v1::UnusedModulesRequest>(
      [is_live](const v1::UnusedModulesRequest& request, const Source& source) {
        return unused_modules_view(request, source, is_live ? find_module_uses : FindModuleUses());
      });
}

}  // namespace kheat
