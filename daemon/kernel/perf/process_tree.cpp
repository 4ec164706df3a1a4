#include "daemon/kernel/perf/process_tree.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::uint32_t kPidLimit = 4U << 20U;

std::optional<std::uint32_t> status_field(const std::string& root, std::string_view pid,
                                          std::string_view field) {
  std::optional<std::uint32_t> value;
  for_each_line(fmt::format("{}/proc/{}/status", root, pid), [&](std::string_view line) {
    if (line.starts_with(field)) {
      value = parse_integer<std::uint32_t>(trim(line.substr(field.size())));
    }
  });
  return value;
}

std::vector<std::uint32_t> listed_children(const std::string& root, std::uint32_t pid) {
  std::vector<std::uint32_t> children;
  const std::string tasks = fmt::format("{}/proc/{}/task/", root, pid);
  for (const std::string& task : list_directory(tasks)) {
    const std::string list = read_file(tasks + task + "/children").value_or("");
    for (const std::string_view word : split_words(list)) {
      if (const auto child = parse_integer<std::uint32_t>(word)) children.push_back(*child);
    }
  }
  return children;
}

// Without CONFIG_PROC_CHILDREN there is no way round asking every process for its parent.
std::map<std::uint32_t, std::vector<std::uint32_t>> children_by_parent(const std::string& root) {
  std::map<std::uint32_t, std::vector<std::uint32_t>> children;
  for (const std::string& name : list_directory(root + "/proc")) {
    const auto pid = parse_integer<std::uint32_t>(name);
    const auto parent = pid ? status_field(root, name, "PPid:") : std::nullopt;
    if (parent) children[*parent].push_back(*pid);
  }
  return children;
}

}  // namespace

std::uint32_t process_of(const std::string& root, std::uint32_t tid) {
  if (const auto pid = status_field(root, std::to_string(tid), "Tgid:")) return *pid;
  throw Error(fmt::format("cannot record process {}", tid), "there is no such process",
              "check the id with ps or pgrep");
}

void for_each_in_tree(const std::string& root, std::uint32_t pid,
                      const std::function<void(std::uint32_t)>& visit) {
  visit(pid);
  const bool kernel_lists_children =
      path_exists(fmt::format("{0}/proc/{1}/task/{1}/children", root, pid));
  std::map<std::uint32_t, std::vector<std::uint32_t>> scanned;
  if (!kernel_lists_children) scanned = children_by_parent(root);

  std::set<std::uint32_t> seen{pid};
  for (std::vector<std::uint32_t> parents{pid}; !parents.empty();) {
    const std::uint32_t parent = parents.back();
    parents.pop_back();
    for (const auto child :
         kernel_lists_children ? listed_children(root, parent) : scanned[parent]) {
      if (!seen.insert(child).second) continue;
      visit(child);
      parents.push_back(child);
    }
  }
}

void ProcessTree::add(std::uint32_t pid) {
  if (pid > kPidLimit) return;
  if (pid >= members_.size()) members_.resize(pid + 1);
  members_[pid] = true;
}

void ProcessTree::add_living(std::uint32_t pid, MonoTime now) {
  add(pid);
  complete_since_ = now;
}

void ProcessTree::filter(SideBandBatch& batch) {
  std::vector<ProcessEvent> kept;
  kept.reserve(batch.processes.size());
  for (ProcessEvent& event : batch.processes) {
    const auto* fork = std::get_if<Forked>(&event.what);
    if (fork != nullptr && event.pid == event.tid) {
      if (contains(fork->parent_pid)) {
        add(event.pid);
      } else if (contains(event.pid) && event.time > complete_since_) {
        members_[event.pid] = false;  // a process outside the tree has reused the pid
      }
    }
    if (contains(event.pid)) kept.push_back(std::move(event));
  }
  batch.processes = std::move(kept);
  batch.renames.clear();  // only the ring fallback needs them, and that records everyone or is off
  for (GeneratedCodeEvent& event : batch.code) {
    if (!contains(event.pid)) event.pid = 0;
  }
}

}  // namespace kheat
