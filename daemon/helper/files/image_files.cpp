#include "daemon/helper/files/image_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>

#include "daemon/helper/files/debug_search.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/parse/sandboxed.h"
#include "daemon/model/catalog.h"

namespace kheat::code {

ImageFiles::ImageFiles(const ListingJob& job)
    : job_(job), access_(job.caller), own_root_(user::root_of(0)) {}

bool ImageFiles::open_user_files() {
  if (!find_user_file()) return false;
  problem_.clear();
  find_user_debug_file();
  return true;
}

std::string ImageFiles::read_debug_data(const std::function<void(int)>& read) {
  std::string found;
  const auto serves = [&](const user::DebugFile& from) {
    try {
      read(from.file.get());
    } catch (const Error& error) {
      note_problem(from.path, error);
      return false;
    }
    found = from.path;
    return true;
  };
  if (static_cast<ImageKind>(job_.kind) == ImageKind::user) {
    if (!debug_.file || !serves(debug_)) serves(own_);
    return found;
  }
  clues_.build_id = job_.build_id;
  search_debug_files(job_, [&](const std::string& path) {
    return choose_debug_file(own_root_.get(), path) && serves(debug_);
  });
  return found;
}

std::string ImageFiles::problem() const {
  return problem_.empty() ? "no debug file of this build was found" : problem_;
}

// The processes may have a root of their own, or run a file that has since been replaced.
bool ImageFiles::find_user_file() {
  if (job_.path == user::kVdsoPath) {
    Descriptors copy;
    user::find_file({.file = {.path = job_.path}}, copy);
    return choose_user_file(std::move(copy.front()));
  }
  for (const std::uint32_t pid : job_.pids) {
    if (!access_.may_inspect(pid)) continue;
    process_root_ = user::root_of(pid);
    if (choose_user_file(access_.open(process_root_.get(), job_.path))) return true;
    const UniqueFd running(::open(fmt::format("/proc/{}/exe", pid).c_str(), O_PATH | O_CLOEXEC));
    if (choose_user_file(access_.open(running.get()))) return true;
  }
  process_root_.reset();
  return choose_user_file(access_.open(own_root_.get(), job_.path));
}

bool ImageFiles::choose_user_file(UniqueFd file) {
  try {
    if (!file) throw Error(errno == EACCES ? "you may not read it" : "it is gone");
    const auto status = user::regular_file_status(file.get());
    if (job_.build_id.empty() && (!status || user::stamp_of(*status).changed > job_.sampled_by)) {
      throw Error("it has changed since it ran, and has no build-id to tell how");
    }
    clues_ = verify_user_file(file.get(), job_);
  } catch (const Error& error) {
    problem_ = error.what();
    return false;
  }
  own_ = {job_.path, std::move(file)};
  return true;
}

void ImageFiles::find_user_debug_file() {
  const int root = process_root_ ? process_root_.get() : own_root_.get();
  for (const std::string& path : user::debug_file_paths(job_.path, clues_)) {
    if (choose_debug_file(root, path)) return;
  }
  search_debug_files(
      job_, [&](const std::string& path) { return choose_debug_file(own_root_.get(), path); });
}

bool ImageFiles::choose_debug_file(int root, const std::string& path) {
  UniqueFd file = access_.open(root, path);
  try {
    if (!file && errno == EACCES) throw Error("you may not read it");
    if (!file) return false;
    if (without_packing(path) != path) file = unpack_module(file.get());
    const std::string mismatch = why_not_debug_file(file.get(), clues_);
    if (!mismatch.empty()) throw Error(mismatch);
  } catch (const Error& error) {
    note_problem(path, error);
    return false;
  }
  debug_ = {path, std::move(file)};
  return true;
}

// The first file that was tried is the likeliest to be meant.
void ImageFiles::note_problem(const std::string& path, const Error& error) {
  if (problem_.empty()) problem_ = fmt::format("{} gives none, as {}", path, error.what());
}

}  // namespace kheat::code
