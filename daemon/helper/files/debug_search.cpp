#include "daemon/helper/files/debug_search.h"

#include <dirent.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <vector>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/helper/files/debug_files.h"
#include "daemon/helper/files/debug_packages.h"
#include "daemon/model/catalog.h"

namespace kheat::code {
namespace {

using TakePath = std::function<bool(const std::string&)>;

constexpr std::size_t kMostFoldersSearched = 5000;
constexpr std::string_view kDpkgLists = "/var/lib/dpkg/info";

ImageKind kind_of(const ListingJob& job) { return static_cast<ImageKind>(job.kind); }

// Whether a file is named after the image: nf-tables.ko.xz, vmlinux-6.1.0-9-amd64, nginx.debug.
bool is_named_for(const ListingJob& job, std::string_view name) {
  std::string file(without_packing(name));
  if (file.ends_with(".debug")) file.resize(file.rfind('.'));
  if (kind_of(job) == ImageKind::vmlinux) return file == "vmlinux" || file.starts_with("vmlinux-");
  if (kind_of(job) == ImageKind::user) return file == job.image;
  std::replace(file.begin(), file.end(), '-', '_');
  return file == job.image + ".ko";
}

// Breadth first, and through no links to folders.
bool search_tree(const std::string& top, const ListingJob& job, const TakePath& take,
                 std::string_view skipped = {}) {
  std::deque<std::string> folders{top};
  for (std::size_t count = 0; !folders.empty() && count < kMostFoldersSearched; ++count) {
    const std::string folder = std::move(folders.front());
    folders.pop_front();
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(folder.c_str()), ::closedir);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this function's own.
    while (const dirent* entry = entries ? ::readdir(entries.get()) : nullptr) {
      const std::string name = entry->d_name;
      if (name.starts_with('.') || name == skipped) continue;
      const std::string path = fmt::format("{}/{}", folder, name);
      if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) folders.push_back(path);
      if (entry->d_type != DT_DIR && is_named_for(job, name) && take(path)) return true;
    }
  }
  return false;
}

std::string modules_folder(const ListingJob& job) {
  const bool is_name = job.kernel_release.find('/') == std::string::npos;
  return "/lib/modules/" + (is_name ? job.kernel_release : "");
}

// "kernel/fs/xfs/xfs.ko.xz". Empty if it is not installed.
std::string installed_module(const ListingJob& job) {
  std::string found;
  for_each_line(modules_folder(job) + "/modules.dep", [&](std::string_view line) {
    const std::string_view path = line.substr(0, line.find(':'));
    if (is_named_for(job, path.substr(path.rfind('/') + 1))) found = path;
  });
  return found;
}

bool search_kernel_files(const ListingJob& job, const TakePath& take) {
  const std::string modules = modules_folder(job);
  if (kind_of(job) == ImageKind::vmlinux) {
    // In Debian's headers, which are no build tree, build/vmlinux holds only BTF.
    const bool has_build_tree = path_exists(modules + "/build/System.map");
    return search_tree("/usr/lib/debug/boot", job, take) ||
           take("/usr/lib/debug" + modules + "/vmlinux") ||
           (has_build_tree && take(modules + "/build/vmlinux")) ||
           take("/boot/vmlinux-" + job.kernel_release);
  }
  const std::string installed = modules + '/' + installed_module(job);
  return take("/usr/lib/debug" + std::string(without_packing(installed))) || take(installed) ||
         search_tree(modules, job, take, "kernel") ||
         search_tree("/usr/lib/debug/lib/modules", job, take);
}

bool is_in_system_folder(std::string_view path) {
  // Alpine keeps /lib and /bin apart from /usr.
  return (path.starts_with("/usr/") && !path.starts_with("/usr/local/")) ||
         path.starts_with("/lib") || path.starts_with("/bin/") || path.starts_with("/sbin/");
}

// Empty if dpkg knows of no such file.
std::string package_of(const std::string& path) {
  const std::string as_given = fmt::format("\n{}\n", path);
  const std::string before_usr_merge =
      path.starts_with("/usr/") ? '\n' + as_given.substr(5) : as_given;
  for (const std::string& name : list_directory(std::string(kDpkgLists))) {
    if (!name.ends_with(".list")) continue;
    const std::string files = read_file(fmt::format("{}/{}", kDpkgLists, name)).value_or("");
    if (files.find(as_given) != std::string::npos ||
        files.find(before_usr_merge) != std::string::npos) {
      return name.substr(0, std::min(name.find(':'), name.rfind('.')));
    }
  }
  return {};
}

}  // namespace

std::string_view without_packing(std::string_view path) {
  const bool is_packed =
      path.ends_with(".ko.xz") || path.ends_with(".ko.zst") || path.ends_with(".ko.gz");
  return is_packed ? path.substr(0, path.rfind('.')) : path;
}

void search_debug_files(const ListingJob& job, const TakePath& take) {
  const std::string by_id = user::build_id_path(job.build_id);
  if (by_id.empty()) return;
  if (take("/usr/lib/debug" + by_id)) return;
  const char* more = ::secure_getenv(kDebugPathVariable);
  for (const std::string_view entry : split(more != nullptr ? more : "", ':')) {
    const std::string folder(entry);
    if (folder.starts_with('/') && (take(folder + by_id) || search_tree(folder, job, take))) return;
  }
  if (kind_of(job) != ImageKind::user) search_kernel_files(job, take);
}

std::string debug_file_advice(const ListingJob& job) {
  const std::string system = read_file("/etc/os-release").value_or("");
  if (kind_of(job) == ImageKind::user) {
    if (!is_in_system_folder(job.path)) return "Build it with -g.";
    const std::string package = package_of(job.path);
    if (package.empty() && uses_dpkg(system)) return "Build it with -g.";
    return package_debug_advice(system, package);
  }
  if (kind_of(job) == ImageKind::vmlinux || installed_module(job).starts_with("kernel/")) {
    return kernel_debug_advice(system, job.kernel_release);
  }
  return fmt::format(
      "Put an unstripped {}.ko under /usr/lib/debug{}, or start kheatd with its "
      "folder in {}.",
      job.image, modules_folder(job), kDebugPathVariable);
}

}  // namespace kheat::code
