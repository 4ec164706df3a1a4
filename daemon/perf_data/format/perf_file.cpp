#include "daemon/perf_data/format/perf_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "daemon/base/byte_reader.h"
#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"

namespace kheat::perf {
namespace {

constexpr std::string_view kMagic = "PERFILE2";
constexpr std::string_view kSwappedMagic = "2ELIFREP";
constexpr std::string_view kFirstMagic = "PERFFILE";
constexpr std::uint64_t kPipeHeaderSize = 16;
constexpr std::uint64_t kFileHeaderSize = 104;
constexpr std::uint64_t kLargestHeaderPart = 64U << 20U;
constexpr std::size_t kMostDataFiles = 4096;
// A pipe's copy leaves this much of its file system to others.
constexpr std::uint64_t kSpaceLeftFree = 64U << 20U;

mode_t kind_of_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

UniqueFd open_without_waiting(const std::string& path) {
  return UniqueFd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

std::string header_path(const std::string& path) {
  return kind_of_file(path) == S_IFDIR ? path + "/data" : path;
}

bool is_needed(std::uint64_t feature) {
  constexpr std::array kNeeded{kBuildIdFeature, kHostNameFeature,     kReleaseFeature,
                               kVersionFeature, kArchitectureFeature, kCpuModelFeature,
                               kCommandFeature, kEventNamesFeature,   kStatFeature,
                               kClockFeature,   kDirectoryFeature};
  return std::ranges::count(kNeeded, feature) != 0;
}

}  // namespace

bool is_perf_data(const std::string& path) {
  const std::string with_header = header_path(path);
  if (kind_of_file(with_header) != S_IFREG) return false;
  std::string start(kMagic.size(), '\0');
  const UniqueFd file = open_without_waiting(with_header);
  if (::pread(file.get(), start.data(), start.size(), 0) <= 0) return false;
  return start.starts_with("PERF") || start == kSwappedMagic;
}

UniqueFd save_pipe(const std::string& path) {
  const bool is_input = path == "/dev/stdin";
  const mode_t kind = kind_of_file(path);
  if (kind != S_IFIFO && (kind != S_IFSOCK || !is_input)) return {};
  // Another user's pipe cannot be opened again. Opening a named one waits for its writer.
  const UniqueFd pipe(is_input ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!pipe) throw Error("cannot read " + path, errno_text(errno));
  ::fcntl(pipe.get(), F_SETFL, 0);
  const char* chosen = ::secure_getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  const auto no_room = [&](const std::string& cause) {
    return Error(fmt::format("cannot keep what comes from {} in {}", path, folder), cause,
                 "set TMPDIR to a directory with room for it, or save it to a file first");
  };
  std::string name = folder + "/kheat-XXXXXX";
  UniqueFd copy(::mkostemp(name.data(), O_CLOEXEC));
  if (!copy) throw no_room(errno_text(errno));
  ::unlink(name.c_str());
  std::string piece(1U << 20U, '\0');
  for (bool is_first = true;; is_first = false) {
    const ssize_t size = TEMP_FAILURE_RETRY(::read(pipe.get(), piece.data(), piece.size()));
    if (size < 0) throw Error("cannot read " + path, errno_text(errno));
    if (size == 0) return copy;
    struct statvfs space {};
    if (::fstatvfs(copy.get(), &space) == 0 && space.f_blocks != 0 &&
        space.f_bavail * space.f_frsize < kSpaceLeftFree) {
      throw no_room("less than 64 MiB is free there");
    }
    try {
      write_all(copy.get(), {piece.data(), static_cast<std::size_t>(size)});
    } catch (const Error& error) {
      throw no_room(error.what());
    }
    // No more is needed to say that it is neither perf's nor kheat's, and it may never end.
    if (is_first && std::string_view("P2\x89").find(piece[0]) == std::string_view::npos) {
      return copy;
    }
  }
}

PerfFile::PerfFile(const std::string& path, bool salvage) : salvage_(salvage) {
  const std::string with_header = header_path(path);
  whole_ = open_part(with_header);
  read_header();
  const std::string folder = with_header.substr(0, with_header.rfind('/') + 1);
  if (header_.has_data_files) open_data_files(folder);
  if (with_header != path && kind_of_file(folder + "kcore_dir/kallsyms") == S_IFREG) {
    kernel_folder_ = folder + "kcore_dir";
  }
}

DataSection PerfFile::open_part(const std::string& path) {
  const UniqueFd& file = files_.emplace_back(open_without_waiting(path));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) throw Malformed(errno_text(errno));
  if (!S_ISREG(status.st_mode)) throw Malformed(path + " is not a regular file");
  constexpr std::int64_t kYear2100 = 4'102'444'800;
  const std::int64_t seconds = std::clamp<std::int64_t>(status.st_mtim.tv_sec, 0, kYear2100);
  modified_ = std::max(modified_, WallTime(seconds * kSecond + Nanos(status.st_mtim.tv_nsec)));
  return {file.get(), 0, static_cast<std::uint64_t>(status.st_size)};
}

void PerfFile::complain(const std::string& cause) {
  if (!salvage_) throw Salvageable(cause);
  if (!damage_) damage_ = cause;
}

std::string PerfFile::bytes_of(Extent extent) const {
  if (extent.offset > whole_.end || extent.size > whole_.end - extent.offset) {
    throw Malformed("it is cut short, inside its header");
  }
  if (extent.size > kLargestHeaderPart) {
    throw Malformed("a part of its header is larger than the limit of 64 MiB");
  }
  std::string bytes(extent.size, '\0');
  bytes.resize(read_at(whole_.fd, extent.offset, bytes.data(), bytes.size()));
  return bytes;
}

void PerfFile::read_header() {
  const std::string start = bytes_of({0, kPipeHeaderSize});
  if (start.starts_with(kSwappedMagic)) {
    throw Malformed("it is from a big-endian machine, whose files kheat does not read");
  }
  if (start.starts_with(kFirstMagic)) {
    throw Malformed("it has the format of perf 3.3 and earlier, which kheat does not read");
  }
  if (!start.starts_with(kMagic)) throw Malformed("it is neither perf's nor a kheat recording");
  const auto header_size = ByteReader(start, kMagic.size()).read<std::uint64_t>();
  if (header_size == kPipeHeaderSize) {
    sections_.push_back({whole_.fd, kPipeHeaderSize, whole_.end});
    return;
  }
  if (header_size < kFileHeaderSize) throw Malformed("its header is corrupt");

  const std::string fixed = bytes_of({0, kFileHeaderSize});
  ByteReader in(fixed, kPipeHeaderSize);
  const auto entry_size = in.read<std::uint64_t>();
  read_events(in.read<Extent>(), entry_size);
  const auto data = in.read<Extent>();
  constexpr std::uint64_t kMostTypeBytes = 1U << 20U;
  if (const auto types = in.read<Extent>(); types.size != 0 && types.size <= kMostTypeBytes) {
    header_.take_event_types(bytes_of(types));
  }
  if (data.offset > whole_.end) throw Malformed("it is cut short, before its first record");
  if (data.size == 0 || data.size > whole_.end - data.offset) {
    complain(data.size == 0 ? "perf did not finish it, or is still writing it"
                            : fmt::format("it is cut short: it has {} of its records' {} bytes",
                                          whole_.end - data.offset, data.size));
    sections_.push_back({whole_.fd, data.offset, whole_.end});
    return;
  }
  sections_.push_back({whole_.fd, data.offset, data.offset + data.size});
  read_features(in.read<std::uint64_t>(), data.offset + data.size);
}

// Each entry is an event's attributes, and where its ids are.
void PerfFile::read_events(Extent table, std::uint64_t entry_size) {
  if (entry_size <= sizeof(Extent) || table.size % entry_size != 0) {
    throw Malformed("its list of events is corrupt");
  }
  const std::string entries = bytes_of(table);
  std::uint64_t id_bytes = 0;
  for (ByteReader in(entries); !in.done();) {
    const std::string_view attr = in.take(entry_size - sizeof(Extent));
    const std::string ids = bytes_of(in.read<Extent>());
    id_bytes += ids.size();
    if (id_bytes > whole_.end) throw Malformed("its list of events is corrupt");
    header_.events.add(attr, ids);
  }
}

// After the records comes an extent for each feature that is present, in the order of their bits.
void PerfFile::read_features(std::uint64_t present, std::uint64_t table) {
  for (std::uint64_t feature = 0; feature < 64; ++feature) {
    if ((present >> feature & 1U) == 0) continue;
    try {
      const auto extent = ByteReader(bytes_of({table, sizeof(Extent)})).read<Extent>();
      table += sizeof(Extent);
      if (extent.offset > whole_.end || extent.size > whole_.end - extent.offset) {
        throw Malformed("it is cut short, after its last record");
      }
      if (is_needed(feature)) header_.take_feature(feature, bytes_of(extent));
    } catch (const Malformed& damage) {
      return complain(damage.cause());
    }
  }
}

void PerfFile::open_data_files(const std::string& folder) {
  for (std::size_t number = 0;; ++number) {
    const std::string path = fmt::format("{}data.{}", folder, number);
    if (!path_exists(path)) return;
    if (number == kMostDataFiles) {
      throw Malformed(fmt::format("it has more than the limit of {} data files", kMostDataFiles));
    }
    sections_.push_back(open_part(path));
  }
}

}  // namespace kheat::perf
