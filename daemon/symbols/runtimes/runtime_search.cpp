#include "daemon/symbols/runtimes/runtime_search.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kheat::user {
namespace {

constexpr std::size_t kMostLeads = 256;
constexpr std::size_t kMostFilesOfASearch = 8;
constexpr Nanos kLeadLifetime = 2 * kSecond;  // unless its file is being indexed
constexpr Nanos kPauseBetweenSearches = 30 * kSecond;

bool is_named_like_a_runtime(std::string_view path) {
  constexpr auto kNames = std::to_array<std::string_view>({"libjvm.so", "libnode.so", "node"});
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(kNames, [&](std::string_view own) { return name.starts_with(own); });
}

std::uint64_t middle_of(const CodeMapping& mapping) {
  return mapping.start + (mapping.end - mapping.start) / 2;
}

// A runtime may map a part of its file a second time, as V8 does. The loader's mapping is larger.
const CodeMapping& mapping_by_loader(const AddressSpace& space, const CodeMapping& mapping) {
  const CodeMapping* largest = &mapping;
  space.for_each_mapping([&](const CodeMapping& other) {
    if (other.file == mapping.file && other.until == kForever &&
        other.end - other.start > largest->end - largest->start) {
      largest = &other;
    }
  });
  return *largest;
}

}  // namespace

bool suggests_a_runtime(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return is_named_like_a_runtime(path) || name.starts_with("python") ||
         name.starts_with("libpython");
}

bool may_have_runtime(const CodeMapping& mapping) {
  if (!mapping.file) return true;
  const FileContent* content = mapping.file->content_at(mapping.since);
  return content != nullptr && content->loaded && content->loaded->index.has_runtime();
}

void RuntimeSearch::follow(const ProcessKey& key, const ProcessPtr& process, std::uint64_t address,
                           MonoTime time) {
  const Lead lead{key, process, address, time};
  if (settle(lead, mono_now()) || leads_.size() >= kMostLeads) return;
  const auto is_alike = [&](const Lead& other) {
    return other.key == key && other.address == address;
  };
  if (std::ranges::none_of(leads_, is_alike)) leads_.push_back(lead);
}

void RuntimeSearch::work(MonoTime now) {
  for (Lead& lead : std::exchange(leads_, {})) {
    if (!settle(lead, now)) leads_.push_back(std::move(lead));
  }
  std::erase_if(searched_, [&](const auto& at) { return now - at.second > kPauseBetweenSearches; });
}

// False if the lead should be looked at again.
bool RuntimeSearch::settle(const Lead& lead, MonoTime now) {
  using State = FileContent::State;
  const bool is_old = now - lead.time > kLeadLifetime;
  const CodeMapping* mapping = lead.process->space->at(lead.address, lead.time);
  if (mapping == nullptr) return is_old;
  const FileContent* content = mapping->file ? mapping->file->content_at(mapping->since) : nullptr;
  if (!mapping->file || (content != nullptr && content->state == State::not_elf)) {
    return lead.is_named_alike || search_mappings(lead, now) || is_old;
  }
  if (content == nullptr) return is_old;
  if (!content->loaded) return content->state != State::indexing;
  const FileIndex& index = content->loaded->index;
  if (!index.has_runtime()) return true;
  const CodeMapping& loaded = mapping_by_loader(*lead.process->space, *mapping);
  const std::uint64_t in_process = &loaded == mapping ? lead.address : middle_of(loaded);
  if (const auto address = index.address_of(in_process - loaded.bias)) {
    found_(lead.key, index.runtime(), in_process - *address);
  }
  return true;
}

// False while the process's mappings are being listed.
bool RuntimeSearch::search_mappings(const Lead& lead, MonoTime now) {
  if (searched_.contains(lead.key)) return true;
  const AddressSpace& space = *lead.process->space;
  if (!space.whole() && !space.listed()) {
    // No process has code at 0, so asking for it has the mappings listed.
    processes_.want(lead.process, 0, lead.time, now);
    return false;
  }
  searched_[lead.key] = now;
  std::vector<std::uint64_t> addresses;
  space.for_each_mapping([&](const CodeMapping& mapping) {
    if (mapping.file && is_named_like_a_runtime(mapping.file->id.path) &&
        addresses.size() < kMostFilesOfASearch) {
      addresses.push_back(middle_of(mapping));
    }
  });
  for (const std::uint64_t address : addresses) {
    processes_.want(lead.process, address, lead.time, now);
    const Lead next{lead.key, lead.process, address, lead.time, true};
    if (!settle(next, now)) leads_.push_back(next);
  }
  return true;
}

}  // namespace kheat::user
