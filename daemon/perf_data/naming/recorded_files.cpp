#include "daemon/perf_data/naming/recorded_files.h"

#include <algorithm>
#include <array>

#include "daemon/symbols/user/address_space.h"

namespace kheat::perf {
namespace {

constexpr std::array<std::uint64_t, 3> kPageSizes{4096, 16384, 65536};

bool is_on_one_device(const user::FileId& a, const user::FileId& b) {
  return a.device_major == b.device_major && a.device_minor == b.device_minor;
}

// What perf found in /proc has no generation.
bool may_be_one_file(const user::FileId& a, const user::FileId& b) {
  return a.inode == b.inode &&
         (a.generation == b.generation || a.generation == 0 || b.generation == 0);
}

// A loader maps the pages of a segment, no more and no fewer. One that starts the file is mapped
// together with the rest, and what is not in whole pages is no loader's work.
bool fits_a_segment(const user::FileIndex& index, std::uint64_t offset, std::uint64_t size) {
  if (offset == 0 || offset % kPageSizes[0] != 0 || size % kPageSizes[0] != 0) return true;
  return std::ranges::any_of(index.segments(), [&](const user::CodeSegment& segment) {
    return std::ranges::any_of(kPageSizes, [&](std::uint64_t page) {
      return segment.file_offset / page * page == offset &&
             (segment.file_offset + segment.size + page - 1) / page * page == offset + size;
    });
  });
}

}  // namespace

// The list of build-ids goes by path. Where a path stood for several files, it can be right for the
// last of them only. Before 5.5, perf took the files of containers for one.
std::string RecordedFiles::late_id_of(const user::FileId& id,
                                      std::string_view recorded_path) const {
  const Header& header = sources_.file.header();
  const auto listed = header.user_builds.find(recorded_path);
  if (listed == header.user_builds.end() || listed->second.size() != 1) return {};
  const auto tenants = sources_.survey.files.find(recorded_path);
  if (tenants == sources_.survey.files.end()) return *listed->second.begin();
  MonoTime own_last{};
  std::optional<MonoTime> others_last;
  for (const auto& [other, last] : tenants->second) {
    if (!is_on_one_device(id, other)) {
      if (!is_at_least(header.perf_version, 5, 5)) return {};
    } else if (may_be_one_file(id, other)) {
      own_last = std::max(own_last, last);
    } else {
      others_last = std::max(others_last.value_or(last), last);
    }
  }
  return others_last && *others_last >= own_last ? "" : *listed->second.begin();
}

std::shared_ptr<user::MappedFile> RecordedFiles::intern(const Mapping& mapping, MonoTime time) {
  constexpr std::string_view kDeleted = " (deleted)";
  std::string_view path = mapping.path;
  if (path.empty() || user::names_anonymous_memory(path)) return nullptr;
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  const user::FileId id{mapping.device_major, mapping.device_minor, mapping.inode,
                        mapping.generation, std::string(path)};
  // perf gives a 32-bit process's vDSO the name and the build-id of its own.
  const bool is_small_vdso = path == user::kVdsoPath && mapping.start <= UINT32_MAX;
  std::shared_ptr<File>& file = files_[{id, is_small_vdso ? "32" : mapping.build_id}];
  if (file) return file;
  file = std::make_shared<File>();
  file->id = id;
  file->is_32_bit = is_small_vdso;
  file->is_late_id = mapping.build_id.empty();
  if (!is_small_vdso) {
    file->build_id = file->is_late_id ? late_id_of(id, mapping.path) : mapping.build_id;
  }
  file->mapped = std::max(time, sources_.survey.first);
  // What perf found in /proc may have been split since it was mapped.
  if (time != MonoTime{}) {
    file->offset = mapping.file_offset;
    file->size = mapping.size;
  }
  return file;
}

std::shared_ptr<user::FileContent> RecordedFiles::index(const File& file, std::string& problem) {
  using State = user::FileContent::State;
  const Provenance& provenance = sources_.provenance;
  const bool is_vdso = file.id.path == user::kVdsoPath;
  const auto answer = sources_.ask(
      user::IndexBuild{.file = file.id,
                       .build_id = file.build_id,
                       .is_late_id = file.is_late_id,
                       .is_of_this_host = is_vdso ? provenance.fits_this_boot() && !file.is_32_bit
                                                  : provenance.is_this_host(),
                       .mapped_by = provenance.at_latest(file.mapped),
                       .mapped = provenance.wall_time(file.mapped),
                       .recorded_from = provenance.wall_time(sources_.survey.first),
                       .recorded_until = provenance.finished(),
                       .perf_cache = sources_.reader.perf_cache});
  auto content = std::make_shared<user::FileContent>();
  if (std::holds_alternative<user::FileIndexed>(answer.reply) && answer.descriptors.empty()) {
    content->state = State::not_elf;
    return content;
  }
  try {
    if (answer.descriptors.empty()) throw Error(user::reason_in(answer.reply));
    content->loaded =
        std::make_shared<user::LoadedIndex>(user::ContentKey{}, answer.descriptors.front().get());
    content->state = State::indexed;
  } catch (const Error& error) {
    problem = error.what();
  }
  return content;
}

void RecordedFiles::load(File& file) {
  // On this host, the helper checks each file by itself for a change during the recording.
  const bool is_shared =
      !file.build_id.empty() && !(file.is_late_id && sources_.provenance.is_this_host());
  std::string problem;
  const auto known = is_shared ? by_build_.find(file.build_id) : by_build_.end();
  std::shared_ptr<user::FileContent> content =
      known != by_build_.end() ? known->second : index(file, problem);
  if (is_shared && content->loaded) by_build_[file.build_id] = content;
  if (content->loaded && file.is_late_id && !file.build_id.empty() &&
      !fits_a_segment(content->loaded->index, file.offset, file.size)) {
    problem = "the build that perf noted does not fit the mapping, so it is another file's";
  }
  if (!problem.empty()) {
    const Bound bound =
        file.build_id.empty() ? Bound::perf_build_id_absent : Bound::perf_file_absent;
    sources_.notices.add("no symbols for " + file.id.path,
                         {{"build_id", file.build_id}, {"reason", problem}});
    content = std::make_shared<user::FileContent>(
        user::FileContent{.state = user::FileContent::State::failed, .bound = bound});
  }
  file.versions.push_back({MonoTime{}, user::kForever, std::move(content)});
}

}  // namespace kheat::perf
