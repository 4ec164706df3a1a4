#include <gtest/gtest.h>

#include <future>

#include "daemon/server/http_routes.h"
#include "daemon/server/metrics.h"
#include "daemon/server/query_pool.h"
#include "tests/unit/deadline.h"

namespace kheat {
namespace {

HttpResponse fetch(const HttpHead& head, const HttpOptions& options = {}) {
  QueryPool pool;
  HttpRoutes routes(pool);
  const HttpHandler echo = [](const HttpRequest& request, const std::shared_ptr<HttpCall>& call) {
    if (!request.query.contains("q")) throw UsageError("q is missing");
    call->respond("text/plain", request.query.at("q"));
  };
  routes.add("/echo", echo);
  routes.add("/debug/pprof/profile", echo);
  std::promise<HttpResponse> response;
  routes.dispatch(head, options, [&](HttpResponse it) { response.set_value(std::move(it)); });
  HttpResponse result = in_time(response.get_future());
  pool.stop();
  return result;
}

TEST(HttpRoutes, QueriesAreDecoded) {
  EXPECT_EQ(fetch({"GET", "/echo?x&q=a%20b+c%2"}).body, "a b c%2");
  EXPECT_EQ(fetch({"GET", "/echo?q=%41"}).body, "A");
}

TEST(HttpRoutes, QueriesThatAreNotStrictlyUrlsAreRead) {
  for (const auto& [query, value] :
       std::vector<std::pair<std::string, std::string>>{{"q=100%", "100%"},
                                                        {"q=%zz%4%%41%-1", "%zz%4%A%-1"},
                                                        {"q=%2541%2b%2B+%26%3d", "%41++ &="},
                                                        {R"(q=[a|b]{"^`\<>})", R"([a|b]{"^`\<>})"},
                                                        {"q=日本 語", "日本 語"},
                                                        {"q=\xff%ff%c3%a9", R"(\xff\xffé)"},
                                                        {"q=a%00b", std::string("a\0b", 3)},
                                                        {"q=a#b?c=d;e:/", "a#b?c=d;e:/"},
                                                        {"&&=x&%71=1&", "1"},
                                                        {"q=1&q=2", "2"},
                                                        {"q=1&q", ""}}) {
    const HttpResponse response = fetch({"GET", "/echo?" + query});
    EXPECT_EQ(response.status, 200U) << query;
    EXPECT_EQ(response.body, value) << query;
  }
}

TEST(HttpRoutes, APathIsDecodedButNotNormalized) {
  EXPECT_EQ(fetch({"GET", "%2fech%6F?q"}).status, 200U);
  EXPECT_EQ(fetch({"GET", "/echo?"}).status, 400U);
  for (const char* target : {"", "?", "*", "echo?q", "/echo/?q", "/./echo?q", "//host/echo?q",
                             "http://host/echo?q", "/echo#?q", "/echo%3Fq", "/echo%?q", "/[é]"}) {
    EXPECT_EQ(fetch({"GET", target}).status, 404U) << target;
  }
}

TEST(HttpRoutes, APathIsValidUtf8) { EXPECT_EQ(parse_target("/a%ff%c3%a9").path, R"(/a\xffé)"); }

TEST(HttpRoutes, EachRefusalHasItsStatus) {
  EXPECT_EQ(fetch({"GET", "/echo"}).status, 400U);
  EXPECT_EQ(fetch({"GET", "/other"}).status, 404U);
  EXPECT_EQ(fetch({"POST", "/echo?q"}).status, 405U);
}

TEST(HttpRoutes, ProfilesAreOffUntilEnabledInAnySpelling) {
  EXPECT_EQ(fetch({"GET", "/debug/pprof/profile?q"}).status, 404U);
  EXPECT_EQ(fetch({"GET", "/debug/%70prof/profile?q"}).status, 404U);
  EXPECT_EQ(fetch({"GET", "/debug/pprof/profile?q"}, {.pprof = true}).status, 200U);
}

TEST(HttpRoutes, OnlyTheWholeTokenOpensIt) {
  const HttpOptions options{.token = "abc"};
  EXPECT_EQ(fetch({"GET", "/echo?q", "bearer  abc"}, options).status, 200U);
  for (const char* wrong :
       {"", "Bearer", "Bearer ab", "Bearer abcabc", "Bearer abd", "Basic abc"}) {
    EXPECT_EQ(fetch({"GET", "/echo?q", wrong}, options).status, 401U) << wrong;
  }
}

TEST(ListenAddress, IsLoopbackUnlessToldOtherwise) {
  for (const char* text : {"9477", ":9477", "LOCALHOST:9477", " http://127.0.0.1:9477/"}) {
    EXPECT_EQ(describe(parse_listen_address(text)), "127.0.0.1:9477") << text;
  }
  EXPECT_EQ(describe(parse_listen_address("[::]:80")), "[::]:80");
  for (const char* text : {"", "0.0.0.0", "65536", "example.org:80", "::1:80", "-1"}) {
    EXPECT_THROW(parse_listen_address(text), UsageError) << text;
  }
}

TEST(Metrics, LabelsStayText) {
  Metrics metrics;
  metrics.gauge("m", "Help.").add(1.5, {{"a", "x\"} 9\n\\\xff"}, {"b", ""}}).add(2);
  EXPECT_EQ(metrics.text(),
            "# HELP m Help.\n# TYPE m gauge\n"
            R"(m{a="x\"} 9\\x0a\\\\xff",b=""} 1.5)"
            "\nm 2\n");
}

}  // namespace
}  // namespace kheat
