#include "daemon/collect/tracers/lock_sites.h"

#include <gtest/gtest.h>

namespace kheat {
namespace {

TEST(LockSites, AModulesLockIsNamedOnlyByASymbolAtItsOwnAddress) {
  EXPECT_EQ(name_of_static_lock("rtnl_mutex+0x0/0x20"), "rtnl_mutex");
  EXPECT_EQ(name_of_static_lock("rcu_state+0x80/0x4000"), "rcu_state+0x80");
  EXPECT_EQ(name_of_static_lock("table_lock+0x0/0x20 [nf]"), "table_lock");
  EXPECT_EQ(name_of_static_lock("last_function+0x2040/0x3000 [nf]"), "");
  EXPECT_EQ(name_of_static_lock("last_function+0x0c/0x3000 [nf]"), "");
  EXPECT_EQ(name_of_static_lock(""), "");
}

}  // namespace
}  // namespace kheat
