#include "daemon/app/core.h"
#include "daemon/query/views.h"

namespace kheat {

void serve_profiles(Core& core) {
  core.serve_view<v1::TopRequest>(top_view);
  core.serve_view<v1::ModulesRequest>(modules_view);
  core.serve_view<v1::TreeRequest>(tree_view);
  core.serve_view<v1::EventsRequest>(events_view, kDay);
  core.serve_view<v1::ExportRequest>(export_view);
}

}  // namespace kheat
