#pragma once

#include <functional>
#include <span>
#include <vector>

#include "daemon/model/module_uses.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/module.pb.h"

// The views of module.proto. Each takes a way to ask the running kernel, which is empty for a
// recording. Any thread.
namespace kheat {

struct RunningKernel {
  // Adds to the details of what is loaded.
  std::function<void(std::span<LoadedImage>)> describe;
  // The newest unload events, which may not have reached the archive yet.
  std::function<std::vector<Event>()> latest_unloads;
};

// Throws Error unless the name fits exactly one that is loaded, was sampled or has an event.
v1::ModuleAnswer module_view(const v1::ModuleRequest& request, const QueryInput& input,
                             const RunningKernel& kernel);

using FindModuleUses = std::function<std::vector<ModuleUses>()>;

// Throws Error where the samples cannot show that anything was idle.
v1::UnusedModulesAnswer unused_modules_view(const v1::UnusedModulesRequest& request,
                                            const QueryInput& input,
                                            const FindModuleUses& find_uses);

}  // namespace kheat
