#include "daemon/store/history/recovery.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

// Names the damaged file whose blocks are not all copied yet.
constexpr const char* kRescueMarker = "history.rescue";

}  // namespace

void Recovery::resume() {
  const std::string unfinished = directory_.path() + "/" + directory_.marker(kRescueMarker);
  for (const std::string& path : directory_.databases_set_aside()) {
    set_outcome(path, {});
    if (path == unfinished) begin(path);
  }
}

void Recovery::set_aside(const std::string& cause) {
  const std::string aside = directory_.set_database_aside(wall_now());
  log::error("{} is damaged ({}); it is set aside as {}", directory_.database_path(), cause, aside);
  cache_.note({.time = cache_.stamp_for(wall_now()),
               .name = "damaged history set aside",
               .details = {{"reason", cause}, {"file", aside}}});
  // A disk that keeps damaging files is not filled with copies.
  if (has_copied_ && !files_.empty()) {
    set_outcome(aside, "It is not the first, so nothing is recovered from it.");
  } else {
    begin(aside);
  }
}

void Recovery::begin(const std::string& path) {
  directory_.set_marker(kRescueMarker, path.substr(path.rfind('/') + 1));
  rescue_.emplace(path);
  source_ = path;
  found_.clear();
  copied_ = 0;
  copied_span_.reset();
  has_copied_ = true;
  set_outcome(path, "Its sound blocks are still being recovered.");
}

bool Recovery::copy_some(std::size_t bytes) {
  if (!rescue_) return false;
  if (found_.empty()) found_ = rescue_->next(bytes);
  if (found_.empty()) {
    finish();
    return true;
  }
  database_.write(found_, {}, std::max(cache_.packed_until(), wall_now()));
  cache_.written({.blocks = found_});
  for (const PackedBlockPtr& block : std::exchange(found_, {})) {
    const BlockHeader header = read_header(block->data);
    if (!holds_windows(header.kind)) continue;
    ++copied_;
    const TimeRange before = copied_span_.value_or(header.span);
    copied_span_ = {std::min(before.from, header.span.from), std::max(before.to, header.span.to)};
  }
  return true;
}

void Recovery::finish() {
  rescue_.reset();
  directory_.clear_marker(kRescueMarker);
  std::string outcome = "No samples could be recovered from it.";
  if (copied_span_) {
    outcome = fmt::format(
        "Recovered from it: {} sound block{} of samples, from {} to {}. Anything else is a gap.",
        with_commas(copied_), copied_ == 1 ? "" : "s", format_rfc3339(copied_span_->from),
        format_rfc3339(copied_span_->to));
  }
  log::warning("{}: {}", source_, outcome);
  set_outcome(source_, std::move(outcome));
}

void Recovery::set_outcome(const std::string& path, std::string outcome) {
  const std::lock_guard lock(mutex_);
  std::erase_if(files_, [&](const DamagedFile& file) { return file.path == path; });
  files_.push_back({path, std::move(outcome)});
}

// The disk is asked without the lock, so that report() never waits for it.
void Recovery::forget_deleted_files() {
  std::vector<DamagedFile> files = files_;
  std::erase_if(files, [](const DamagedFile& file) { return !path_exists(file.path); });
  const std::lock_guard lock(mutex_);
  files_ = std::move(files);
}

std::optional<std::string> Recovery::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  for (const DamagedFile& file : files_) {
    health.problems.push_back(fmt::format(
        "History was damaged, and set aside as {}. {}{}Check the disk, then delete or move that "
        "file.",
        file.path, file.outcome, file.outcome.empty() ? "" : " "));
  }
  return files_.empty() ? std::nullopt : std::optional(files_.back().path);
}

}  // namespace kheat
