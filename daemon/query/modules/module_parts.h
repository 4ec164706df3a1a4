#pragma once

#include <string>

#include "daemon/query/engine/query_input.h"
#include "kheat/v1/module.pb.h"

namespace kheat {

// Fills the answer's lists, from `contexts` to `work_functions`, in one scan. Each stack is walked
// once per catalog.
void add_module_parts(ImageKind kind, const std::string& name, const v1::ModuleRequest& request,
                      const QueryInput& input, v1::ModuleAnswer& answer);

}  // namespace kheat
