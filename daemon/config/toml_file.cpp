// Defines parse_settings(). It is apart from setting.cpp so that only this file includes toml++.
#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/config/setting.h"

namespace kheat {
namespace {

// toml++ recurses once for each dot in a key, so lines are kept short enough for the stack.
constexpr std::size_t kLongestTomlLine = 8192;
constexpr int kDeepestSetting = 8;

std::string scalar_text(const toml::node& node, const Setting& place) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  throw place.error("no setting takes a date or a time of day", "put text in quotes");
}

void fill_setting(Setting& setting, const toml::node& node, int depth) {
  setting.line = node.source().begin.line;
  if (depth > kDeepestSetting) throw setting.error("it is nested too deeply");
  if (const auto* table = node.as_table()) {
    setting.shape = Setting::Shape::table;
    for (const auto& entry : *table) {
      const std::string written(entry.first.str().substr(0, 80));
      Setting child{.file = setting.file,
                    .path = setting.path.empty() ? written : setting.path + "." + written,
                    .key = lower_case(written)};
      std::replace(child.key.begin(), child.key.end(), '-', '_');
      fill_setting(child, entry.second, depth + 1);
      setting.children.push_back(std::move(child));
    }
    std::stable_sort(setting.children.begin(), setting.children.end(),
                     [](const Setting& a, const Setting& b) { return a.line < b.line; });
  } else if (const auto* list = node.as_array()) {
    setting.shape = Setting::Shape::list;
    for (const toml::node& item : *list) {
      setting.children.push_back({.file = setting.file, .path = setting.path, .key = setting.key});
      fill_setting(setting.children.back(), item, depth + 1);
    }
  } else {
    setting.scalar = scalar_text(node, setting);
  }
}

}  // namespace

Setting parse_settings(std::string_view text, const std::string& file) {
  const std::vector<std::string_view> lines = split(text, '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].size() <= kLongestTomlLine) continue;
    throw UsageError(fmt::format("{}:{}: cannot read the line", file, i + 1),
                     fmt::format("it is longer than {} bytes", kLongestTomlLine),
                     "spread a long list over several lines");
  }
  try {
    Setting whole{.file = file};
    fill_setting(whole, toml::parse(text), 0);
    return whole;
  } catch (const toml::parse_error& error) {
    const std::size_t number = std::clamp<std::size_t>(error.source().begin.line, 1, lines.size());
    const std::string_view line = trim(lines[number - 1]);
    // A URL may hold a secret, and status shows why a reload failed.
    const std::size_t url = line.find("://");
    throw UsageError(
        fmt::format("{}:{}: cannot read: {}{}", file, number,
                    line.substr(0, std::min<std::size_t>(url, 80)), url < 80 ? "://..." : ""),
        std::string(error.description()),
        "write TOML in UTF-8: each [section] and key once, each rule under [[alert]], "
        "each sink under [[sink]], and text, times and sizes in straight quotes: key = \"value\"");
  }
}

}  // namespace kheat
