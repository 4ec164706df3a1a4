// kheat-post: posts one JSON document for kheatd, which runs it without privileges and limits its
// time.
#include <curl/curl.h>
#include <fmt/core.h>
#include <sys/prctl.h>

#include <array>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>

#include "common/text.h"
#include "common/version.h"
#include "daemon/alerts/post/protocol.h"

namespace kheat {
namespace {

int give_up(int status, const std::string& reason) {
  std::cerr << reason << '\n';
  return status;
}

int judge_response(long code) {
  if (code >= 200 && code < 300) return 0;
  const bool about_the_body = code == 400 || code == 413 || code == 415 || code == 422;
  return give_up(about_the_body ? kPostRejected : kPostFailed,
                 fmt::format("the server answered HTTP {}", code));
}

std::size_t discard_response(char* /*data*/, std::size_t size, std::size_t count, void* /*user*/) {
  return size * count;
}

int post(const std::string& url, const std::string& token, std::string certificates,
         const std::string& body) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* curl = owner.get();
  if (curl == nullptr || !headers) return give_up(kPostFailed, "cannot start libcurl");
  if (!token.empty()) curl_slist_append(headers.get(), ("Authorization: Bearer " + token).c_str());

  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("kheat/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard_response);
  if (!certificates.empty()) {
    curl_blob trusted{certificates.data(), certificates.size(), CURL_BLOB_COPY};
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &trusted);
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (const CURLcode result = curl_easy_perform(curl); result != CURLE_OK) {
    return give_up(kPostFailed, reason[0] != 0 ? reason.data() : curl_easy_strerror(result));
  }
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  return judge_response(code);
}

int post_standard_input() {
  // Other processes of the same user must not read the token from this one.
  prctl(PR_SET_DUMPABLE, 0);
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const std::vector<std::string_view> fields = split(input, '\0');
  if (fields.size() != 4) return give_up(kPostRejected, "kheat-post is for kheatd's use only");
  return post(std::string(fields[0]), std::string(fields[1]), std::string(fields[2]),
              std::string(fields[3]));
}

}  // namespace
}  // namespace kheat

int main() {
  try {
    return kheat::post_standard_input();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return kheat::kPostFailed;
  }
}
