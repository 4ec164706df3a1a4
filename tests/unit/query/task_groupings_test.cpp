#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/query/engine/task_names.h"
#include "daemon/query/views/views.h"
#include "kheat/v1/profile.pb.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

class TaskGroupings : public testing::Test {
 protected:
  // The first three have names from a collector. The fourth was stored before there were any.
  TaskGroupings() {
    const std::string docker = "/docker/0123456789ab" + std::string(52, 'f');
    Window& window = past_.add({{"f", 32, Context::syscall, 1, "nginx", "/a"},
                                {"f", 16, Context::syscall, 2, "nginx", "/b"},
                                {"f", 8, Context::kthread, 3, "kworker/u4:2+flush-8:0", "/a"},
                                {"f", 4, Context::syscall, 4, "redis", docker},
                                {"f", 2, Context::syscall, 5, "cron", "/cron.service"},
                                {"f", 1, Context::syscall, 0, "[other]", "[other]"}});
    Catalog catalog = *window.catalog;
    const auto label = [&](const char* text) {
      catalog.labels.emplace_back(text);
      return static_cast<LabelId>(catalog.labels.size() - 1);
    };
    for (Thread& thread : catalog.threads) {
      if (thread.pid < 1 || thread.pid > 3) continue;
      thread.container = label("app");
      thread.pod = label(thread.pid == 2 ? "mail/relay" : "shop/web-0");
      thread.on_behalf = thread.pid == 3;
    }
    window.catalog = std::make_shared<Catalog>(std::move(catalog));
  }

  // "SAMPLES NAME", then the pod and the client where the row has them.
  std::vector<std::string> rows_by(const std::string& by, const v1::Filter& filter = {}) const {
    v1::TopRequest request;
    request.set_by(by);
    *request.mutable_filter() = filter;
    const v1::TopAnswer answer = top_view(request, past_.input());
    std::vector<std::string> rows;
    for (const v1::TopRow& row : answer.rows()) {
      rows.push_back(std::to_string(row.self()) + ' ' + row.name() +
                     (row.has_pod() ? " in " + row.pod() : "") +
                     (row.has_on_behalf_of() ? " = " + row.on_behalf_of() : ""));
    }
    return rows;
  }

 private:
  Past past_;
};

TEST_F(TaskGroupings, ContainersOfOneNameInTwoPodsStayApart) {
  EXPECT_THAT(rows_by("container"),
              testing::ElementsAre("32 app in shop/web-0", "16 app in mail/relay",
                                   "8 app (kernel threads) in shop/web-0 = app",
                                   "4 docker:0123456789ab", "2 [host]", "1 [other]"));
  EXPECT_THAT(rows_by("pod"), testing::ElementsAre("32 shop/web-0", "16 mail/relay",
                                                   "8 shop/web-0 (kernel threads) = shop/web-0",
                                                   "6 [no pod]", "1 [other]"));
}

TEST_F(TaskGroupings, ProcessesOfOneNameAddUpAndWorkersSayWhomTheyServe) {
  EXPECT_EQ(rows_by("comm").front(), "48 nginx");
  EXPECT_THAT(rows_by("process"), testing::Contains("8 kworker/u4:2+flush-8:0 (for app) = /a"));
  v1::Filter filter;
  filter.add_cgroups("/a");
  EXPECT_THAT(rows_by("cgroup", filter),
              testing::ElementsAre("32 /a", "8 /a (kernel threads) = /a"));
}

TEST_F(TaskGroupings, EachContainersNameSelectsItsRow) {
  for (const std::string name : {"docker:0123456789ab", "[host]", "[other]"}) {
    v1::Filter filter;
    filter.add_containers(name);
    EXPECT_THAT(rows_by("container", filter), testing::ElementsAre(testing::EndsWith(name)));
  }
}

TEST(TaskNames, MatchAsTheKernelCutsThemAndWithoutTheirQueue) {
  for (const char* glob :
       {"kworker/u1024:12+flush-8:0", "kworker/u1024:12", "kworker/u1024:1", "*:12", "*+flush-*"}) {
    EXPECT_TRUE(comm_matches(glob, "kworker/u1024:12+flush-8:0")) << glob;
  }
  EXPECT_TRUE(comm_matches("irq/123-mlx5_co", "irq/123-mlx5_comp12"));
  EXPECT_TRUE(comm_matches("postgres-checkpointer", "postgres-checkp"));
  EXPECT_FALSE(comm_matches("irq/123-mlx5_comp1", "irq/123-mlx5_comp12"));
  EXPECT_FALSE(comm_matches("kworker/0:1+xfs-buf", "kworker/0:1+xfs"));
  EXPECT_FALSE(comm_matches("kworker/0:1", "kworker/0:12+events"));
  EXPECT_FALSE(comm_matches("g", "g++"));
}

}  // namespace
}  // namespace kheat
