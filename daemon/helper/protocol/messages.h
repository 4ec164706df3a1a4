#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/time.h"
#include "daemon/helper/protocol/scripts.h"
#include "daemon/model/listing.h"
#include "daemon/model/locating.h"

// What the daemon asks of kheat-helper, and the answers. To add a request, add a plain struct to
// `Request`, one to `Reply`, and an overload of serve() in files/main.cpp.
namespace kheat::user {

// A file as the kernel's mapping records describe it.
struct FileId {
  std::uint32_t device_major = 0;
  std::uint32_t device_minor = 0;
  std::uint64_t inode = 0;
  std::uint64_t generation = 0;  // a listing has none, and gives the subvolume or 0 instead
  std::string path;              // as the process sees it

  auto operator<=>(const FileId&) const = default;
};

inline constexpr std::string_view kVdsoPath = "[vdso]";

// A file as stat describes it. It changes when the content may have.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  WallTime modified{};
  WallTime changed{};

  auto operator<=>(const FileStamp&) const = default;
};

// Equal for files that give the same index. It includes the owners, so that one user's file never
// stands in for another's.
struct ContentKey {
  std::uint32_t owner = 0;
  std::uint64_t digest = 0;
  std::uint32_t debug_owner = 0;  // of its debug file

  auto operator<=>(const ContentKey&) const = default;
};

// Lists a process's executable mappings.
struct ReadMaps {
  std::uint32_t pid = 0;
};

struct ListedMapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t file_offset = 0;
  FileId file;
};

struct MapsRead {
  MonoTime time{};         // just after the read
  std::uint32_t task = 0;  // a thread that is alive, which the leader may not be
  std::vector<ListedMapping> mappings;
  bool is_partial = false;  // it has too many, and the smallest are left out
};

// Finds the file behind a mapping. The reply carries O_PATH descriptors of the file and of the root
// that it was found in.
struct FindFile {
  FileId file;
  std::uint32_t pid = 0;
  std::uint32_t parent_pid = 0;  // whose root to try once the process is gone
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

struct FileFound {
  FileStamp stamp;
  MonoTime time{};     // just before the search
  MonoTime changed{};  // `stamp.changed` on the monotonic clock
  bool still_mapped = false;
  // An overlay or FUSE may map another file system's file, under an inode number of its own.
  bool has_true_inode = false;
};

// Builds the index of a file, given the descriptors of FileFound. The reply carries a descriptor
// of the index, unless its key is among `held`.
struct IndexFile {
  std::string path;
  FileStamp stamp;
  std::vector<ContentKey> held;
  std::string cache_dir;
  std::vector<std::string> debuginfod_urls;  // where to fetch a debug file from; may take minutes
};

struct FileIndexed {
  bool is_elf = false;
  ContentKey key;
  bool parsed = false;    // rather than found in a cache
  bool stripped = false;  // a debug file would add names, and it has a build-id to find one by
  std::string warning;
  bool cached = false;  // it has just been written to the cache
  int cache_error = 0;  // the errno if that failed
};

// How far a process's perf map has been read.
struct PerfMapCursor {
  std::uint32_t inner_pid = 0;  // in its own namespace; 0 until the process has been looked at
  std::uint32_t uid = 0;
  std::uint64_t inode = 0;
  std::uint64_t offset = 0;
  std::uint64_t digest = 0;  // of the last bytes before `offset`
  WallTime modified{};       // when it was, if any later write is sure to change that
};

struct ReadPerfMap {
  std::uint32_t pid = 0;
  MonoTime started{};  // a file older than this is an earlier process's
  PerfMapCursor cursor;
};

struct PerfMapEntry {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::string name;
};

struct PerfMapRead {
  PerfMapCursor cursor;
  bool restarted = false;  // the file is another, or has been written anew
  bool more = false;
  MonoTime written{};  // every entry was in the file by then
  std::vector<PerfMapEntry> entries;
};

// Disassembles a function.
struct ListCode {
  code::ListingJob job;
};

struct CodeListed {
  code::Listing listing;
};

// Looks places up in an image's debug information.
struct LocateCode {
  code::LocatingJob job;
};

struct CodeLocated {
  code::Locations locations;
};

// Indexes the build of a user file that perf recorded, wherever it is now. The reply is a
// FileIndexed, with a descriptor of the index.
struct IndexBuild {
  FileId file;
  std::string build_id;  // empty if the recording has none: then only the inode can tell
  // perf took the build-id from the path as it finished, when another file may have been there.
  bool is_late_id = false;
  bool is_of_this_host = false;  // for the vDSO, of this boot
  WallTime mapped_by{};          // the earliest time that is known not to be before the mapping
  // These go by the date of the recording's file, so they are late if that is a copy.
  WallTime mapped{};
  WallTime recorded_from{};
  WallTime recorded_until{};
  std::string perf_cache;  // such as ~/.debug
};

// Reads the functions of a recorded kernel or module from a file with its build-id. The reply
// carries a descriptor of a KernelFileCode, in the form of wire.h.
struct ReadKernelBuild {
  std::string module;  // empty for the core kernel
  std::string path;    // where the recording had the file, if it says
  std::string build_id;
  std::string kernel_release;
  std::string perf_cache;
};

struct KernelBuildRead {};

struct KernelFileSymbol {
  std::uint64_t address = 0;  // in a module, from the start of its text once it is loaded
  std::uint64_t size = 0;
  std::string name;
  bool weak = false;
};

struct KernelFileCode {
  std::vector<KernelFileSymbol> symbols;  // by address
  std::uint64_t text_size = 0;            // of a module; 0 if not all of its layout is known
};

// Reads the perf map that a recorded process has left. The reply is a PerfMapRead, which has no
// entries if the file may be of another process with that pid.
struct ReadLeftPerfMap {
  std::uint32_t pid = 0;
  WallTime started{};
  WallTime recorded_until{};
  PerfMapCursor cursor;
};

struct Failed {
  std::string reason;
  bool hung = false;         // it hung the helper, so asking again soon is unwise
  bool interrupted = false;  // the helper was replaced while it ran
  bool over_limit = false;   // a parser met its limit on time, memory or output
  bool is_gone = false;      // the process whose memory was wanted has ended
  bool is_denied = false;    // its memory may not be read
};

// Sent unasked, once the helper is running.
struct Started {
  bool can_parse = true;  // false if it is root, and its parsers cannot change user
};

using Request =
    std::variant<ReadMaps, FindFile, IndexFile, ReadPerfMap, ListCode, LocateCode, AttachRuntime,
                 ReadScripts, IndexBuild, ReadKernelBuild, ReadLeftPerfMap>;
using Reply = std::variant<Failed, Started, MapsRead, FileFound, FileIndexed, PerfMapRead,
                           CodeListed, CodeLocated, RuntimeAttached, ScriptsRead, KernelBuildRead>;

// Whether the request is a job: the helper runs it in a process of its own, and serves other
// requests meanwhile.
inline bool runs_apart(const Request& request) {
  return std::holds_alternative<IndexFile>(request) || std::holds_alternative<ListCode>(request) ||
         std::holds_alternative<LocateCode>(request) ||
         std::holds_alternative<AttachRuntime>(request) ||
         std::holds_alternative<ReadScripts>(request) ||
         std::holds_alternative<IndexBuild>(request) ||
         std::holds_alternative<ReadKernelBuild>(request);
}

inline bool needs_network(const Request& request) {
  const auto* index = std::get_if<IndexFile>(&request);
  return index != nullptr && !index->debuginfod_urls.empty();
}

inline bool has_hung(const Reply& reply) {
  const auto* failed = std::get_if<Failed>(&reply);
  return failed != nullptr && failed->hung;
}

// Whether a build-id is the one that perf recorded, which is cut or filled with zeros to 20 bytes.
bool is_recorded_build(std::string_view actual, std::string_view recorded);

template <typename Body>
struct Numbered {
  std::uint64_t id = 0;
  Body body;
};

std::string encode(const Numbered<Request>& request);
std::string encode(const Numbered<Reply>& reply);
// Nothing if the bytes are not one whole message.
std::optional<Numbered<Request>> decode_request(std::string_view bytes);
std::optional<Numbered<Reply>> decode_reply(std::string_view bytes);

}  // namespace kheat::user
