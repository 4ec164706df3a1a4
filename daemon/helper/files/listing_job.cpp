#include "daemon/helper/files/listing_job.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>

#include "common/error.h"
#include "daemon/helper/files/debug_files.h"
#include "daemon/helper/files/debug_search.h"
#include "daemon/helper/files/file_access.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/parse/sandboxed.h"
#include "daemon/model/catalog.h"

namespace kheat::code {
namespace {

// Only the start of a very long function is kept or read.
void note_if_cut(Listing& listing, std::uint32_t size) {
  constexpr std::uint32_t kLongestInstruction = 15;
  if (listing.instructions.empty()) return;
  const std::uint32_t end = listing.instructions.back().offset + listing.instructions.back().size;
  if (end + kLongestInstruction >= size || end + kLongestInstruction < kLongestKeptFunction) return;
  listing.note = fmt::format("Only its first {} KiB are listed.{}{}", (end + 512) / 1024,
                             listing.note.empty() ? "" : " ", listing.note);
}

// Lists one function: finds its file and a debug file, disassembles it, and adds source lines.
class ListingMaker {
 public:
  explicit ListingMaker(const ListingJob& job)
      : job_(job),

        access_(job_.caller),
        own_root_(user::root_of(0)) {}

  Listing make() {
    const auto kind = static_cast<ImageKind>(job_.kind);
    if (kind == ImageKind::user) return list_user_code();
    Listing listing = list_kept_code(job_);
    if (!listing.note.empty()) return listing;
    if (kind == ImageKind::vmlinux || kind == ImageKind::module) {
      clues_.build_id = job_.build_id;
      search_debug_files(job_, [&](const std::string& path) {
        return choose_debug_file(own_root_.get(), path) && add_lines(debug_, listing);
      });
      explain_missing_lines(listing);
    } else if (kind == ImageKind::bpf && listing.lines_from.empty()) {
      listing.note = "No source lines: it was loaded without BTF line info.";
      listing.fix = "Compile it with -g.";
    }
    return listing;
  }

 private:
  Listing list_user_code() {
    if (!find_user_file()) {
      return {.note = fmt::format("Its code cannot be read from {}: {}.", job_.path, problem_)};
    }
    problem_.clear();
    find_user_debug_file();
    Listing listing{.instructions = list_user_function(own_.file.get(), debug_.file.get(), job_)};
    if (job_.path == user::kVdsoPath) return listing;
    if (!debug_.file || !add_lines(debug_, listing)) add_lines(own_, listing);
    explain_missing_lines(listing);
    return listing;
  }

  // The processes may have a root of their own, or run a file that has since been replaced.
  bool find_user_file() {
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

  bool choose_user_file(UniqueFd file) {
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

  void find_user_debug_file() {
    const int root = process_root_ ? process_root_.get() : own_root_.get();
    for (const std::string& path : user::debug_file_paths(job_.path, clues_)) {
      if (choose_debug_file(root, path)) return;
    }
    search_debug_files(
        job_, [&](const std::string& path) { return choose_debug_file(own_root_.get(), path); });
  }

  bool choose_debug_file(int root, const std::string& path) {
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

  bool add_lines(const user::DebugFile& from, Listing& listing) {
    try {
      listing.table = read_source_lines(from.file.get(), job_, listing.instructions);
    } catch (const Error& error) {
      note_problem(from.path, error);
      return false;
    }
    listing.lines_from = from.path;
    return true;
  }

  // The first file that was tried is the likeliest to be meant.
  void note_problem(const std::string& path, const Error& error) {
    if (problem_.empty()) problem_ = fmt::format("{} gives none, as {}", path, error.what());
  }

  void explain_missing_lines(Listing& listing) const {
    if (!listing.lines_from.empty()) return;
    listing.note =
        fmt::format("No source lines: {}.",
                    problem_.empty() ? "no debug file of this build was found" : problem_);
    listing.fix = debug_file_advice(job_);
  }

  const ListingJob& job_;
  FileAccess access_;
  UniqueFd own_root_, process_root_;
  user::DebugFile own_, debug_;
  user::DebugClues clues_;
  std::string problem_;
};

}  // namespace

Listing make_listing(const ListingJob& job) {
  Listing listing = ListingMaker(job).make();
  note_if_cut(listing, job.size);
  return listing;
}

}  // namespace kheat::code
