#pragma once

#include "daemon/export/export.h"
#include "kheat/v1/page.pb.h"

namespace kheat {

// One part of what `kheat web` shows, as the views of views.h.
v1::ExportAnswer page_view(const v1::PageRequest& request, const QueryInput& input,
                           const ExportOptions& options);

}  // namespace kheat
