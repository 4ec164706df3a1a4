#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>

#include "common/unique_fd.h"
#include "daemon/helper/protocol/messages.h"
#include "daemon/process/channel.h"

// Opening users' files with the helper's privilege. Nothing here reads their content. Any of it can
// block for as long as a file system likes.
namespace kheat::user {

// Empty if the link cannot be read.
std::string link_target(const std::string& link);

// An O_PATH descriptor of a process's root; of the helper's own for pid 0. None if it is gone.
UniqueFd root_of(std::uint32_t pid);

// An O_PATH descriptor. Neither ".." nor a link leads out of the root.
UniqueFd path_in_root(int root, const std::string& path, bool follow_last_link = true);

// As far as the kernel knows without asking a server. Nothing unless it is a regular file.
std::optional<struct statx> regular_file_status(int path_fd);
WallTime time_of(const statx_timestamp& time);
FileStamp stamp_of(const struct statx& status);
// Whether it has the device and the inode of a mapping.
bool is_mapped_file(int path_fd, const struct statx& status, const FileId& file);

// None unless it is a regular file: opening a device or a FIFO has effects.
UniqueFd open_for_reading(int path_fd);

// The descriptors are those that FindFile promises. Throws Error if no file is the mapped one.
FileFound find_file(const FindFile& request, Descriptors& descriptors);

}  // namespace kheat::user
