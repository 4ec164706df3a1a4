// kheat-post: sends one request for kheatd, which runs it without privileges and limits its time.

// The successor of CURLOPT_PROTOCOLS needs libcurl 7.85, and RHEL 9 has 7.76.
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <iostream>
#include <memory>
#include <string>

#include "common/error.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "common/version.h"
#include "daemon/post/protocol.h"

namespace kheat {
namespace {

namespace protocol = post_protocol;

struct Request {
  std::string url;
  std::string certificates;
  std::vector<std::string> headers;
  std::string_view body;
};

using StringList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

// kheatd passes a file, which stays mapped until the program ends.
std::string_view map_standard_input() {
  struct stat status {};
  const auto size =
      static_cast<std::size_t>(fstat(STDIN_FILENO, &status) == 0 ? status.st_size : 0);
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0);
  if (start == MAP_FAILED) return {};
  return {static_cast<const char*>(start), size};
}

Request parse_request(std::string_view input) {
  const std::size_t end = input.find(std::string_view("\0\0", 2));
  if (end == std::string_view::npos) throw Error("kheat-post is for kheatd's use only");
  Request request{.body = input.substr(end + 2)};
  for (const std::string_view field : split(input.substr(0, end), '\0')) {
    const std::string_view name = field.substr(0, field.find('='));
    const std::string_view value = field.substr(field.find('=') + 1);
    if (name == protocol::kUrl) request.url = value;
    if (name == protocol::kCertificates) request.certificates = value;
    if (name == protocol::kHeader) request.headers.emplace_back(value);
  }
  return request;
}

std::size_t keep_response(char* data, std::size_t size, std::size_t count, void* kept) {
  std::string& response = *static_cast<std::string*>(kept);
  response.append(data, std::min(size * count, protocol::kKeptResponse - response.size()));
  return size * count;
}

StringList string_list(const std::vector<std::string>& strings) {
  curl_slist* list = nullptr;
  for (const std::string& text : strings) {
    list = curl_slist_append(list, text.c_str());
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

void post(const Request& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* curl = owner.get();
  if (curl == nullptr) throw Error("cannot start libcurl");
  const StringList headers = string_list(request.headers);
  std::array<char, CURL_ERROR_SIZE> detail{};
  std::string response;
  set_option(curl, CURLOPT_ERRORBUFFER, detail.data());
  set_option(curl, CURLOPT_URL, request.url.c_str());
  set_option(curl, CURLOPT_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS});
  set_option(curl, CURLOPT_USERAGENT, fmt::format("kheat/{}", version()).c_str());
  set_option(curl, CURLOPT_HTTPHEADER, headers.get());
  set_option(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  set_option(curl, CURLOPT_POSTFIELDS, request.body.data());
  set_option(curl, CURLOPT_WRITEFUNCTION, keep_response);
  set_option(curl, CURLOPT_WRITEDATA, &response);
  const UniqueFd trusted =
      request.certificates.empty() ? UniqueFd() : trust_only(curl, request.certificates);

  const CURLcode result = curl_easy_perform(curl);
  if (result == CURLE_SSL_CACERT_BADFILE && trusted) {
    throw Error("the certificates in the ca_file cannot be read");
  }
  if (result != CURLE_OK) {
    // libcurl quotes a proxy's address that it cannot use, password and all.
    const std::string reason = detail.data();
    const bool fit = !reason.empty() && reason.find('@') == std::string::npos;
    throw Error(fit ? reason : curl_easy_strerror(result));
  }
  long status = 0;
  curl_off_t pause = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &pause);
  std::cout << status << ' ' << pause << ' ' << to_hex(response) << '\n';
}

}  // namespace
}  // namespace kheat

int main() {
  // Other processes of the same user must not read the token from this one.
  prctl(PR_SET_DUMPABLE, 0);
  try {
    kheat::post(kheat::parse_request(kheat::map_standard_input()));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
