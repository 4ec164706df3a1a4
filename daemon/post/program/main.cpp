// kheat-post: sends one HTTP request or one mail for kheatd, which runs it without privileges and
// limits its time.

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
#include <utility>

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
  std::string sender;
  std::vector<std::string> recipients;
  std::string username;
  std::string password;
  bool in_the_clear = false;
  std::string_view body;
};

struct Answer {
  long status = 0;
  curl_off_t retry_after = 0;
  std::string response;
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
    if (name == protocol::kSender) request.sender = value;
    if (name == protocol::kRecipient) request.recipients.emplace_back(value);
    if (name == protocol::kUsername) request.username = value;
    if (name == protocol::kPassword) request.password = value;
    if (name == protocol::kInTheClear) request.in_the_clear = true;
  }
  return request;
}

StringList string_list(const std::vector<std::string>& strings) {
  curl_slist* list = nullptr;
  for (const std::string& text : strings) {
    list = curl_slist_append(list, text.c_str());
    if (list == nullptr) throw std::bad_alloc();
  }
  return {list, curl_slist_free_all};
}

// One use of libcurl, with the options that HTTP and SMTP have in common.
class Transfer {
 public:
  Transfer(const Request& request, long protocols) {
    if (!curl_) throw Error("cannot start libcurl");
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS, protocols);
    if (!request.certificates.empty()) trust_only(request.certificates);
  }

  CURL* handle() const { return curl_.get(); }

  template <typename Value>
  void set(CURLoption option, Value value) {
    const CURLcode result = curl_easy_setopt(handle(), option, value);
    if (result == CURLE_OK) return;
    // libcurl can be built without the names of its options.
    const curl_easyoption* known = curl_easy_option_by_id(option);
    throw Error(fmt::format("libcurl refuses its option {}: {}",
                            known != nullptr ? known->name : std::to_string(option),
                            curl_easy_strerror(result)));
  }

  Error error(CURLcode result) const {
    if (result == CURLE_SSL_CACERT_BADFILE && trusted_) {
      return Error("the certificates in the ca_file cannot be read");
    }
    // libcurl quotes a proxy's address that it cannot use, password and all.
    const std::string reason = detail_.data();
    const bool fit = !reason.empty() && reason.find('@') == std::string::npos;
    return Error(fit ? reason : curl_easy_strerror(result));
  }

 private:
  // Passes the certificates as a file, since libcurl takes them from memory with only some of its
  // TLS libraries.
  void trust_only(const std::string& certificates) {
    trusted_ = UniqueFd(memfd_create("certificates", MFD_CLOEXEC));
    if (!trusted_ || write(trusted_.get(), certificates.data(), certificates.size()) !=
                         static_cast<ssize_t>(certificates.size())) {
      throw Error("cannot pass on the ca_file: " + errno_text(errno));
    }
    set(CURLOPT_CAINFO, fmt::format("/proc/self/fd/{}", trusted_.get()).c_str());
    // A TLS library that refuses this has no folder of certificates to trust.
    curl_easy_setopt(handle(), CURLOPT_CAPATH, nullptr);
  }

  std::array<char, CURL_ERROR_SIZE> detail_{};
  UniqueFd trusted_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

void keep_start(std::string& kept, std::string_view more) {
  kept += more.substr(0, protocol::kKeptResponse - kept.size());
}

std::size_t keep_response(char* data, std::size_t size, std::size_t count, void* kept) {
  keep_start(*static_cast<std::string*>(kept), {data, size * count});
  return size * count;
}

Answer post(const Request& request) {
  Answer answer;
  const StringList headers = string_list(request.headers);
  Transfer transfer(request, CURLPROTO_HTTP | CURLPROTO_HTTPS);
  transfer.set(CURLOPT_USERAGENT, fmt::format("kheat/{}", version()).c_str());
  transfer.set(CURLOPT_HTTPHEADER, headers.get());
  transfer.set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  transfer.set(CURLOPT_POSTFIELDS, request.body.data());
  transfer.set(CURLOPT_WRITEFUNCTION, keep_response);
  transfer.set(CURLOPT_WRITEDATA, &answer.response);
  const CURLcode result = curl_easy_perform(transfer.handle());
  if (result != CURLE_OK) throw transfer.error(result);
  curl_easy_getinfo(transfer.handle(), CURLINFO_RESPONSE_CODE, &answer.status);
  curl_easy_getinfo(transfer.handle(), CURLINFO_RETRY_AFTER, &answer.retry_after);
  return answer;
}

// libcurl's errors give an SMTP reply's code at most, so this follows the replies, line by line.
// It keeps the first refusal since the server last agreed to something.
std::size_t keep_refusal(char* data, std::size_t size, std::size_t count, void* kept) {
  constexpr long kGoodbye = 221;
  Answer& refusal = *static_cast<Answer*>(kept);
  const std::string_view line(data, size * count);
  const long code = parse_integer<long>(line.substr(0, 3)).value_or(0);
  if (code >= 200 && code < 400 && code != kGoodbye) refusal = {};
  if (code < 400) return line.size();
  if (refusal.status == 0) refusal = {.status = code, .response = std::to_string(code) + ' '};
  if (refusal.status == code) keep_start(refusal.response, line.substr(std::min(4UL, line.size())));
  return line.size();
}

std::size_t read_body(char* into, std::size_t size, std::size_t count, void* unsent) {
  std::string_view& rest = *static_cast<std::string_view*>(unsent);
  const std::size_t copied = rest.copy(into, size * count);
  rest.remove_prefix(copied);
  return copied;
}

bool libcurl_has_smtp() {
  for (const char* const* name = curl_version_info(CURLVERSION_NOW)->protocols; *name != nullptr;
       ++name) {
    if (std::string_view(*name) == "smtp") return true;
  }
  return false;
}

enum class Recipients : std::uint8_t { all, any };

// Returns libcurl's result, and the refusal that explains it. Throws Error if none does.
std::pair<CURLcode, Answer> try_mail(const Request& request, Recipients needed) {
  Answer refusal;
  std::string_view unsent = request.body;
  const StringList recipients = string_list(request.recipients);
  Transfer transfer(request, CURLPROTO_SMTP | CURLPROTO_SMTPS);
  transfer.set(CURLOPT_USE_SSL, long{request.in_the_clear ? CURLUSESSL_NONE : CURLUSESSL_ALL});
  if (!request.username.empty()) {
    transfer.set(CURLOPT_USERNAME, request.username.c_str());
    transfer.set(CURLOPT_PASSWORD, request.password.c_str());
  }
  transfer.set(CURLOPT_MAIL_FROM, request.sender.c_str());
  transfer.set(CURLOPT_MAIL_RCPT, recipients.get());
  transfer.set(CURLOPT_MAIL_RCPT_ALLLOWFAILS, needed == Recipients::any ? 1L : 0L);
  transfer.set(CURLOPT_UPLOAD, 1L);
  transfer.set(CURLOPT_READFUNCTION, read_body);
  transfer.set(CURLOPT_READDATA, &unsent);
  transfer.set(CURLOPT_HEADERFUNCTION, keep_refusal);
  transfer.set(CURLOPT_HEADERDATA, &refusal);
  const CURLcode result = curl_easy_perform(transfer.handle());
  if (result == CURLE_OK) return {result, {.status = protocol::kMailTaken}};
  if (refusal.status != 0) return {result, refusal};
  if (result == CURLE_USE_SSL_FAILED) {
    throw Error(
        "the server does not offer STARTTLS; use its smtps:// port, or set starttls = false to "
        "send in the clear");
  }
  throw transfer.error(result);
}

Answer send_mail(const Request& request) {
  if (!libcurl_has_smtp()) {
    throw Error(
        "this host's libcurl has no SMTP; install the full one, on RHEL and Fedora with: "
        "dnf swap libcurl-minimal libcurl");
  }
  auto [result, answer] = try_mail(request, Recipients::all);
  // One address that is gone must not keep the mail from the others. After a reply of 4xx they
  // wait instead, so that the retry reaches nobody twice.
  if (result == CURLE_SEND_ERROR && answer.status >= 500 && request.recipients.size() > 1) {
    auto [second_result, second] = try_mail(request, Recipients::any);
    if (second_result != CURLE_OK) return second;
    answer.status = protocol::kMailTaken;
  }
  return answer;
}

void answer_standard_input() {
  const Request request = parse_request(map_standard_input());
  const Answer answer = request.recipients.empty() ? post(request) : send_mail(request);
  std::cout << answer.status << ' ' << answer.retry_after << ' ' << to_hex(answer.response) << '\n';
}

}  // namespace
}  // namespace kheat

int main() {
  // Other processes of the same user must not read the token from this one.
  prctl(PR_SET_DUMPABLE, 0);
  try {
    kheat::answer_standard_input();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
