#pragma once

#include <functional>
#include <string>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/helper/files/debug_files.h"
#include "daemon/helper/files/file_access.h"
#include "daemon/model/listing.h"

namespace kheat::code {

// Finds the file of a job's image and its debug file, among those that the job's caller may read,
// and has the sandbox check that they are of the build that ran.
class ImageFiles {
 public:
  // The job must outlive it.
  explicit ImageFiles(const ListingJob& job);

  // For user code, before anything else. False if its file cannot be had.
  bool open_user_files();
  int user_file() const { return own_.file.get(); }
  // -1 if there is none.
  int debug_file() const { return debug_.file.get(); }

  // Gives `read` each file that may have the image's DWARF, until it throws no Error. Returns that
  // file's path, or an empty one.
  std::string read_debug_data(const std::function<void(int)>& read);

  // Why either of those failed, as a clause.
  std::string problem() const;

 private:
  bool find_user_file();
  bool choose_user_file(UniqueFd file);
  void find_user_debug_file();
  bool choose_debug_file(int root, const std::string& path);
  void note_problem(const std::string& path, const Error& error);

  const ListingJob& job_;
  FileAccess access_;
  UniqueFd own_root_, process_root_;
  user::DebugFile own_, debug_;
  user::DebugClues clues_;
  std::string problem_;
};

}  // namespace kheat::code
