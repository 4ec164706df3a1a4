#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/modules/module_parts.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/views/event_rows.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

constexpr std::size_t kMostChoicesListed = 20;
constexpr std::size_t kMostValuesOfDetail = 8;

using ModuleKey = std::pair<ImageKind, std::string>;

ModuleKey key_of_row(const v1::ModuleRow& row) {
  return {image_kind_named(row.kind()).value_or(ImageKind::unknown), row.name()};
}

Error unknown_module(const std::string& pattern, const std::set<ModuleKey>& known) {
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const ModuleKey& key : known) names.push_back(key.second);
  const std::vector<std::string> near =
      near_matches(pattern.substr(pattern.find(':') + 1), names, 3);
  return Error(fmt::format("no module or BPF program is called \"{}\"", pattern),
               "none of that name is loaded or was in this range, and no such built-in was sampled",
               near.empty()
                   ? "see what was sampled with kheat modules, or widen the range with --since"
                   : fmt::format("did you mean {}?", fmt::join(near, " or ")));
}

ModuleKey choose_module(const std::string& pattern, const std::set<ModuleKey>& known) {
  std::vector<ModuleKey> found;
  for (const ModuleKey& key : known) {
    if (key.second == pattern || module_matches(pattern, key.first, key.second)) {
      found.push_back(key);
    }
  }
  if (found.empty()) throw unknown_module(pattern, known);
  if (found.size() == 1) return found.front();
  std::vector<std::string> choices;
  for (std::size_t i = 0; i < std::min(found.size(), kMostChoicesListed); ++i) {
    choices.push_back(fmt::format("{}:{}", name_of(found[i].first), found[i].second));
  }
  throw Error(fmt::format("{} modules and BPF programs match \"{}\"", found.size(), pattern), {},
              fmt::format("choose one of {}{}, or list them with kheat modules --module",
                          fmt::join(choices, ", "), found.size() > choices.size() ? ", ..." : ""));
}

// Several loaded programs can share a name, so each detail lists their distinct values.
void add_details_of_loaded(const std::vector<LoadedImage>& images, v1::ModuleAnswer& answer) {
  std::map<std::string, std::vector<std::string>> details;
  for (const LoadedImage& image : images) {
    if (image.since > wall_from_ns(answer.loaded_unix_ns())) {
      answer.set_loaded_unix_ns(ns_of(image.since));
    }
    for (const auto& [key, value] : image.details) {
      std::vector<std::string>& values = details[key];
      if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
    }
  }
  for (auto& [key, values] : details) {
    if (values.size() > kMostValuesOfDetail) {
      values.resize(kMostValuesOfDetail + 1);
      values.back() = "...";
    }
    (*answer.mutable_details())[key] = fmt::format("{}", fmt::join(values, ", "));
  }
}

// Takes the details of the last load that began before the range's end, and its unload.
void add_details_of_events(const std::vector<Event>& events, WallTime end,
                           v1::ModuleAnswer& answer) {
  auto& details = *answer.mutable_details();
  for (const Event& event : events) {
    if (event.kind == EventKind::load) {
      if (event.time >= end && !details.empty()) break;
      details.clear();
      answer.set_loaded_unix_ns(ns_of(event.time));
    }
    // Programs of one name can overlap.
    const auto id = event.details.find("id");
    if (id != event.details.end() && details.contains("id") && details["id"] != id->second) {
      continue;
    }
    for (const auto& [key, value] : event.details) details[key] = value;
  }
}

void add_module_events(const std::vector<Event>& events, TimeRange range, std::uint32_t limit,
                       v1::ModuleAnswer& answer) {
  std::vector<const Event*> within;
  for (const Event& event : events) {
    if (event.time >= range.from && event.time < range.to) within.push_back(&event);
  }
  const auto count = static_cast<std::uint32_t>(within.size());
  const std::uint32_t omitted = limit != 0 && count > limit ? count - limit : 0;
  if (omitted > 0) (*answer.mutable_omitted())["events"] = omitted;
  for (std::uint32_t i = omitted; i < count; ++i) describe_event(*within[i], *answer.add_events());
}

v1::ModuleRow cost_of_module(const ModuleKey& module, const v1::ModulesAnswer& costs) {
  for (const v1::ModuleRow& row : costs.rows()) {
    if (key_of_row(row) == module) return row;
    for (const v1::ModuleRow& part : row.parts()) {
      if (key_of_row(part) == module) return part;
    }
  }
  v1::ModuleRow idle;
  idle.set_name(module.second);
  idle.set_kind(std::string(name_of(module.first)));
  return idle;
}

v1::ModulesAnswer costs_of_all(const v1::ModuleRequest& request, const QueryInput& input) {
  v1::ModulesRequest all;
  *all.mutable_filter() = request.filter();
  all.set_trend_steps(request.trend_steps());
  return modules_view(all, input);
}

}  // namespace

v1::ModuleAnswer module_view(const v1::ModuleRequest& request, const QueryInput& input,
                             const RunningKernel& kernel) {
  constexpr std::size_t kLongestName = 1024;
  if (request.name().empty() || request.name().size() > kLongestName) {
    throw UsageError("cannot look for that module", "a module's name has 1 to 1,024 characters",
                     "give one as kheat modules shows it");
  }
  const v1::ModulesAnswer costs = costs_of_all(request, input);
  // A module that is being unloaded moves from the loaded images to the latest unloads, and then to
  // the archive's events. Reading them in that order cannot miss it.
  std::vector<LoadedImage> loaded;
  if (input.loaded_images) loaded = input.loaded_images();
  std::vector<Event> unloads;
  if (kernel.latest_unloads) unloads = kernel.latest_unloads();
  // Its load may lie before the range, and its unload after it.
  const WallTime newest = input.archive.extent().value_or(input.range).to;
  std::vector<Event> events = input.archive.events({input.range.from - kDay, newest + kSecond});

  std::set<ModuleKey> known{{ImageKind::vmlinux, "vmlinux"}};
  for (const v1::ModuleRow& row : costs.rows()) {
    known.insert(key_of_row(row));
    for (const v1::ModuleRow& part : row.parts()) known.insert(key_of_row(part));
  }
  for (const LoadedImage& image : loaded) known.emplace(image.kind, image.name);
  for (const std::vector<Event>* list : {&events, &unloads}) {
    for (const Event& event : *list) {
      if (is_load_or_unload(event) && event.time >= input.range.from) {
        known.emplace(event.image_kind, event.name);
      }
    }
  }
  const ModuleKey module = choose_module(request.name(), known);
  std::erase_if(loaded,
                [&](const auto& image) { return ModuleKey(image.kind, image.name) != module; });
  for (std::vector<Event>* list : {&events, &unloads}) {
    std::erase_if(*list, [&](const Event& event) {
      return !is_load_or_unload(event) || ModuleKey(event.image_kind, event.name) != module;
    });
  }

  v1::ModuleAnswer answer;
  *answer.mutable_coverage() = costs.coverage();
  if (costs.has_trend_seconds()) answer.set_trend_seconds(costs.trend_seconds());
  v1::ModuleRow& row = *answer.add_rows() = cost_of_module(module, costs);
  if (row.total() == 0 && row.charged() == 0) {
    row.set_loaded(!loaded.empty() || !is_loadable(module.first));
  }
  add_module_events(events, input.range, request.limit(), answer);

  // An unload that is in both only repeats its details.
  events.insert(events.end(), unloads.begin(), unloads.end());
  std::ranges::stable_sort(events, {}, &Event::time);
  // What is loaded now is not what ran, if it came after the range.
  const bool came_later = std::all_of(loaded.begin(), loaded.end(), [&](const LoadedImage& image) {
    return image.since >= input.range.to;
  });
  if (came_later && !events.empty() && (loaded.empty() || events.front().time < input.range.to)) {
    add_details_of_events(events, input.range.to, answer);
  } else {
    if (kernel.describe) kernel.describe(loaded);
    add_details_of_loaded(loaded, answer);
  }
  add_module_parts(module.first, module.second, request, input, answer);
  return answer;
}

}  // namespace kheat
