#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/export/html/parts.h"
#include "daemon/export/html/samples.h"
#include "kheat/v1/annotate.pb.h"

namespace kheat {

// What a report says about itself.
struct ReportHeading {
  std::string title;
  std::vector<std::string> findings;
  std::vector<std::string> filters;           // as options, such as "--module xfs"
  std::map<std::string, std::string> origin;  // host, kernel and version
  Measure measure;
  std::vector<v1::Coverage> coverages;  // one, or before and after
  std::string why = "null";             // the JSON of `kheat why`, for a report of CPU time
};

// Appends the JSON that web/data.js describes. It holds no "<", so nothing in it can end the
// element that it is put in.
void append_page_data(const ReportHeading& heading, const ReportSamples& samples,
                      const std::vector<v1::AnnotateAnswer>& listings, const ReportParts& parts,
                      std::string& page);

}  // namespace kheat
