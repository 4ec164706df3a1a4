#include "client/output/source_places.h"

#include <gmock/gmock.h>

#include <vector>

namespace kheat {
namespace {

TEST(ShortPaths, KeepAsManyPartsAsTellTheFilesApart) {
  std::vector<v1::ScriptLine> rows;
  for (const char* file : {"/srv/bake.py", "/srv/bake.py", "/lib/json/__init__.py",
                           "/lib/re/__init__.py", "/opt/lib/re/__init__.py", "<string>", ""}) {
    rows.emplace_back().set_file(file);
  }
  const ShortPaths paths(rows);
  EXPECT_EQ(paths.place("/srv/bake.py", 12), "bake.py:12");
  EXPECT_EQ(paths.place("/lib/json/__init__.py", 1), "json/__init__.py:1");
  EXPECT_EQ(paths.place("/lib/re/__init__.py", 1), "/lib/re/__init__.py:1");
  EXPECT_EQ(paths.place("/opt/lib/re/__init__.py", 1), "opt/lib/re/__init__.py:1");
  EXPECT_EQ(paths.place("<string>", 0), "<string>");
  EXPECT_EQ(paths.place("", 0), "");
}

}  // namespace
}  // namespace kheat
