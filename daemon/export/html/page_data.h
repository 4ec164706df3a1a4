#pragma once

#include <string>

#include "daemon/export/html/contents.h"

namespace kheat {

// Appends the JSON that web/data.js describes. It holds no "<", so nothing in it can end the
// element that it is put in.
void append_page_data(const PageContents& contents, std::string& page);

}  // namespace kheat
