#pragma once

#include <functional>

#include "daemon/helper/client/blocking_helper.h"
#include "daemon/perf_data/notices.h"
#include "daemon/perf_data/provenance.h"
#include "daemon/perf_data/survey.h"

namespace kheat::perf {

using AskHelper = std::function<user::BlockingHelper::Answer(user::Request)>;

// What the naming of one file draws on. All of it outlives the naming.
struct Sources {
  const PerfFile& file;
  const Survey& survey;
  const Reader& reader;
  const Provenance& provenance;
  const AskHelper& ask;
  Notices& notices;
};

}  // namespace kheat::perf
