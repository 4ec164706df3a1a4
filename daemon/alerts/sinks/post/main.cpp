// kheat-post: posts one JSON document for kheatd, which runs it without privileges and limits its
// time.

// The successor of CURLOPT_PROTOCOLS needs libcurl 7.85, and RHEL 9 has 7.76.
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>

#include "common/error.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "common/version.h"
#include "daemon/alerts/sinks/post/protocol.h"

namespace kheat {
namespace {

constexpr std::size_t kKeptResponse = 4096;
constexpr std::size_t kShownResponse = 150;
constexpr std::size_t kShortestSecret = 4;

struct PostRequest {
  std::string url;
  std::string certificates;
  std::string body;
  std::vector<std::string> headers;
};

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

int give_up(int status, const std::string& reason) {
  std::cerr << reason << '\n';
  return status;
}

// Word by word, since a server that repeats a secret may escape its punctuation.
void mask_secret(std::string_view secret, std::string_view response, std::string& masked) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0; };
  for (const auto* start = secret.begin(); start != secret.end();) {
    const auto* end = std::find_if_not(start, secret.end(), in_word);
    const std::string_view word(start, end);
    start = std::find_if(end, secret.end(), in_word);
    if (word.size() < kShortestSecret) continue;
    for (std::size_t at = 0; (at = response.find(word, at)) != std::string_view::npos; ++at) {
      masked.replace(at, word.size(), word.size(), '*');
    }
  }
}

// The start of the response, with secrets masked: status shows it to users who must not learn them.
std::string gist_of(const std::string& response, const PostRequest& request) {
  const bool has_password = request.url.find('@') != std::string::npos;
  if (has_password || trim(response).starts_with('<')) return {};
  std::string masked = response;
  mask_secret(std::string_view(request.url).substr(request.url.find(':')), response, masked);
  for (const std::string_view header : request.headers) {
    mask_secret(header.substr(header.find(':')), response, masked);
  }
  const std::string line = fmt::format("{}", fmt::join(split_words(masked), " "));
  return line.empty() ? "" : ": " + line.substr(0, kShownResponse);
}

int judge_response(CURL* curl, const std::string& response, const PostRequest& request) {
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  if (code >= 200 && code < 300) return 0;
  const bool redirect = code >= 300 && code < 400;
  const std::string reason =
      fmt::format("the server answered HTTP {}{}", code,
                  redirect ? ", and redirects are not followed" : gist_of(response, request));
  curl_off_t pause = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &pause);
  if (pause > 0) std::cerr << kPostRetryAfter << pause << '\n';
  if (pause > 0 || code >= 500 || code == 408 || code == 429) return give_up(kPostFailed, reason);
  const bool about_the_body = code == 400 || code == 413 || code == 415 || code == 422;
  return give_up(about_the_body ? kPostRejected : kPostRefused, reason);
}

std::size_t keep_response(char* data, std::size_t size, std::size_t count, void* kept) {
  std::string& response = *static_cast<std::string*>(kept);
  response.append(data, std::min(size * count, kKeptResponse - response.size()));
  return size * count;
}

HeaderList header_list(std::vector<std::string> headers) {
  if (std::none_of(headers.begin(), headers.end(), [](const std::string& header) {
        return lower_case(header).starts_with("content-type:");
      })) {
    headers.emplace_back("Content-Type: application/json");
  }
  curl_slist* list = nullptr;
  for (const std::string& header : headers) {
    list = curl_slist_append(list, header.c_str());
    if (list == nullptr) throw std::bad_alloc();
  }
  return {list, curl_slist_free_all};
}

template <typename Value>
void set_option(CURL* curl, CURLoption option, Value value) {
  const CURLcode result = curl_easy_setopt(curl, option, value);
  if (result == CURLE_OK) return;
  // libcurl can be built without the names of its options.
  const curl_easyoption* known = curl_easy_option_by_id(option);
  throw Error(fmt::format("libcurl refuses its option {}: {}",
                          known != nullptr ? known->name : std::to_string(option),
                          curl_easy_strerror(result)));
}

// Passes the certificates as a file, since libcurl takes them from memory with only some of its TLS
// libraries.
UniqueFd trust_only(CURL* curl, const std::string& certificates) {
  UniqueFd file(memfd_create("certificates", MFD_CLOEXEC));
  if (!file || write(file.get(), certificates.data(), certificates.size()) !=
                   static_cast<ssize_t>(certificates.size())) {
    throw Error("cannot pass on the ca_file: " + errno_text(errno));
  }
  set_option(curl, CURLOPT_CAINFO, fmt::format("/proc/self/fd/{}", file.get()).c_str());
  // A TLS library that refuses this has no folder of certificates to trust.
  curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  return file;
}

int post(const PostRequest& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* curl = owner.get();
  if (curl == nullptr) return give_up(kPostFailed, "cannot start libcurl");
  const HeaderList headers = header_list(request.headers);
  std::array<char, CURL_ERROR_SIZE> detail{};
  std::string response;
  set_option(curl, CURLOPT_ERRORBUFFER, detail.data());
  set_option(curl, CURLOPT_URL, request.url.c_str());
  set_option(curl, CURLOPT_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS});
  set_option(curl, CURLOPT_USERAGENT, fmt::format("kheat/{}", version()).c_str());
  set_option(curl, CURLOPT_HTTPHEADER, headers.get());
  set_option(curl, CURLOPT_POSTFIELDS, request.body.c_str());
  set_option(curl, CURLOPT_WRITEFUNCTION, keep_response);
  set_option(curl, CURLOPT_WRITEDATA, &response);
  const UniqueFd trusted =
      request.certificates.empty() ? UniqueFd() : trust_only(curl, request.certificates);

  const CURLcode result = curl_easy_perform(curl);
  if (result == CURLE_OK) return judge_response(curl, response, request);
  if (result == CURLE_SSL_CACERT_BADFILE && trusted) {
    return give_up(kPostFailed, "the certificates in the ca_file cannot be read");
  }
  // libcurl quotes a proxy's address that it cannot use, password and all.
  const std::string reason = detail.data();
  const bool fit = !reason.empty() && reason.find('@') == std::string::npos;
  return give_up(kPostFailed, fit ? reason : curl_easy_strerror(result));
}

int post_standard_input() {
  // Other processes of the same user must not read the token from this one.
  prctl(PR_SET_DUMPABLE, 0);
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const std::vector<std::string_view> fields = split(input, '\0');
  if (fields.size() < 4) return give_up(kPostFailed, "kheat-post is for kheatd's use only");
  PostRequest request{.url = std::string(fields[0]),
                      .certificates = std::string(fields[2]),
                      .body = std::string(fields[3]),
                      .headers = {fields.begin() + 4, fields.end()}};
  if (!fields[1].empty()) {
    request.headers.push_back(fmt::format("Authorization: Bearer {}", fields[1]));
  }
  return post(request);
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
