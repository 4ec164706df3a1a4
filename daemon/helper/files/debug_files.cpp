#include "daemon/helper/files/debug_files.h"

#include <string_view>
#include <utility>

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include "common/error.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/process/sandbox/sandbox.h"

namespace kheat::user {
namespace {

constexpr std::string_view kBuildIdFolder = "/usr/lib/debug/.build-id/";
constexpr SandboxLimits kFetchLimits{
    .time = 2 * kMinute, .output = 512U << 20U, .may_connect = true};

bool is_build_id(const std::string& text) {
  return text.size() > 2 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

template <typename Function>
Function* curl_function(void* library, const char* name) {
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error("libcurl is not installed");
  return reinterpret_cast<Function*>(function);
}

std::size_t save_download(char* bytes, std::size_t size, std::size_t count, void* fd) {
  const ssize_t written = ::write(*static_cast<int*>(fd), bytes, size * count);
  return written < 0 ? 0 : static_cast<std::size_t>(written);
}

// libcurl is loaded only here, since it and its TLS library take megabytes. The process ends next,
// so nothing is freed.
void download(const std::string& url, int to) {
  void* library = ::dlopen("libcurl.so.4", RTLD_NOW);
  CURL* curl = curl_function<decltype(curl_easy_init)>(library, "curl_easy_init")();
  const auto set = curl_function<CURLcode(CURL*, CURLoption, ...)>(library, "curl_easy_setopt");
  set(curl, CURLOPT_URL, url.c_str());
  set(curl, CURLOPT_FAILONERROR, 1L);
  set(curl, CURLOPT_FOLLOWLOCATION, 1L);
  set(curl, CURLOPT_MAXREDIRS, 5L);
  set(curl, CURLOPT_NOSIGNAL, 1L);
  set(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  set(curl, CURLOPT_WRITEFUNCTION, &save_download);
  set(curl, CURLOPT_WRITEDATA, &to);
  const CURLcode result = curl_function<CURLcode(CURL*)>(library, "curl_easy_perform")(curl);
  if (result == CURLE_OK) return;
  throw Error(curl_function<const char*(CURLcode)>(library, "curl_easy_strerror")(result));
}

}  // namespace

std::string build_id_path(const std::string& build_id) {
  if (!is_build_id(build_id)) return {};
  return fmt::format("/.build-id/{}/{}.debug", build_id.substr(0, 2), build_id.substr(2));
}

std::vector<std::string> debug_file_paths(const std::string& path, const DebugClues& clues) {
  std::vector<std::string> paths;
  if (is_build_id(clues.build_id)) {
    paths.push_back("/usr/lib/debug" + build_id_path(clues.build_id));
  }
  const std::string& link = clues.link_name;
  if (link.empty() || link.find('/') != std::string::npos) return paths;
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  if (folder + link != path) paths.push_back(folder + link);
  paths.push_back(fmt::format("{}.debug/{}", folder, link));
  paths.push_back(fmt::format("/usr/lib/debug{}{}", folder, link));
  return paths;
}

std::vector<DebugFile> open_debug_files(int root, const std::string& path,
                                        const DebugClues& clues) {
  std::vector<DebugFile> files;
  const auto try_path = [&](int in, const std::string& candidate) {
    UniqueFd file = open_for_reading(path_in_root(in, candidate).get());
    const bool by_link = !candidate.starts_with(kBuildIdFolder);
    if (file) files.push_back({candidate, std::move(file), by_link});
  };
  const std::vector<std::string> paths = debug_file_paths(path, clues);
  for (const std::string& candidate : paths) try_path(root, candidate);
  if (files.empty() && is_build_id(clues.build_id)) try_path(root_of(0).get(), paths.front());
  return files;
}

DebugChoice choose_debug_file(std::vector<DebugFile> candidates, const DebugClues& clues) {
  // Builds that differ only in their names have one build-id, so a link's checksum always counts.
  const DebugClues link_only{.link_checksum = clues.link_checksum};
  std::string refusal;
  for (DebugFile& candidate : candidates) {
    FileSurvey found;
    try {
      found = survey(candidate.file.get(), candidate.by_link ? &link_only : &clues);
    } catch (const Error& error) {
      found.mismatch = error.what();
    }
    if (found.has_symtab) return {std::move(candidate.file), found.digest};
    if (found.mismatch.empty()) continue;
    refusal = fmt::format("debug file {} is not used: {}", candidate.path, found.mismatch);
  }
  return {.refusal = refusal};
}

UniqueFd fetch_debug_file(const std::vector<std::string>& urls, const std::string& build_id) {
  if (!is_build_id(build_id)) throw Error("it has no build-id");
  std::string failure;
  for (const std::string& server : urls) {
    const std::string url = fmt::format(
        "{}/buildid/{}/debuginfo", server.substr(0, server.find_last_not_of('/') + 1), build_id);
    try {
      return run_in_sandbox(
          {}, [&](int to) { download(url, to); }, kFetchLimits);
    } catch (const Error& error) {
      failure = error.what();
    }
  }
  throw Error(fmt::format("debuginfod has no debug file: {}", failure));
}

}  // namespace kheat::user
