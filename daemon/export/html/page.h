#pragma once

#include <string_view>

namespace kheat {

// The files in web/, joined into one at build time: what comes before the report's data, and what
// comes after it.
extern const std::string_view kPageBeforeData;
extern const std::string_view kPageAfterData;
// The same page for `kheat web`, which fetches its data.
extern const std::string_view kServedPage;
// web/svg/flame.js.
extern const std::string_view kFlameScript;

}  // namespace kheat
