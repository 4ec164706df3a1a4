#include "daemon/config/setting.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "common/text.h"
#include "common/units.h"

namespace kheat {
namespace {

std::string suggest_among(const std::string& word, const std::vector<std::string>& known) {
  const std::vector<std::string> nearest = near_matches(word, known);
  if (!nearest.empty()) return fmt::format("did you mean \"{}\"?", nearest.front());
  return fmt::format("use one of: {}", fmt::join(known, ", "));
}

std::optional<double> bytes_in_unit(std::string_view unit) {
  static const std::map<std::string_view, double> kUnits{
      {"", 1},        {"b", 1},        {"bytes", 1},    {"k", 1e3},     {"kb", 1e3},
      {"m", 1e6},     {"mb", 1e6},     {"g", 1e9},      {"gb", 1e9},    {"t", 1e12},
      {"tb", 1e12},   {"ki", 0x1p10},  {"kib", 0x1p10}, {"mi", 0x1p20}, {"mib", 0x1p20},
      {"gi", 0x1p30}, {"gib", 0x1p30}, {"ti", 0x1p40},  {"tib", 0x1p40}};
  const auto found = kUnits.find(unit);
  return found == kUnits.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

UsageError Setting::error(const std::string& cause, const std::string& fix) const {
  return UsageError(fmt::format("{}:{}: cannot use {}", file, line, path), cause, fix);
}

void Setting::expect_keys(const std::vector<std::string>& keys) const {
  if (shape != Shape::table) {
    throw error(
        shape == Shape::list ? "it is a list, not a section" : "it is a value, not a section",
        fmt::format("write [{}] on a line of its own, and its keys below", path));
  }
  for (const Setting& child : children) {
    if (std::find(keys.begin(), keys.end(), child.key) == keys.end()) {
      throw child.error("there is no such key", suggest_among(child.key, keys));
    }
    if (find(child.key) != &child) throw child.error("it is set twice", "remove one of the two");
  }
}

const Setting* Setting::find(std::string_view name) const {
  const auto found = std::find_if(children.begin(), children.end(),
                                  [name](const Setting& child) { return child.key == name; });
  return found == children.end() ? nullptr : &*found;
}

const Setting& Setting::need(std::string_view name, const std::string& example) const {
  if (const Setting* found = find(name)) return *found;
  throw error(fmt::format("it has no \"{}\"", name),
              fmt::format("add a line such as {} = {}", name, example));
}

std::vector<const Setting*> Setting::items() const {
  if (shape != Shape::list) return {this};
  std::vector<const Setting*> all;
  all.reserve(children.size());
  for (const Setting& child : children) all.push_back(&child);
  return all;
}

const std::string& Setting::text() const {
  if (shape != Shape::scalar) throw error("it takes a single value", "write key = \"value\"");
  if (scalar.find('\0') != std::string::npos) throw error("it holds a NUL character");
  return scalar;
}

std::vector<std::string> Setting::texts() const {
  std::vector<std::string> all;
  for (const Setting* item : items()) all.push_back(item->text());
  return all;
}

std::string Setting::choice(const std::vector<std::string>& choices) const {
  std::string word = lower_case(trim(text()));
  std::replace(word.begin(), word.end(), '-', '_');
  if (std::find(choices.begin(), choices.end(), word) != choices.end()) return word;
  throw error(in_quotes(scalar) + " is not one of its values", suggest_among(word, choices));
}

std::set<std::string> Setting::choices(const std::vector<std::string>& allowed) const {
  std::set<std::string> chosen;
  for (const Setting* item : items()) chosen.insert(item->choice(allowed));
  return chosen;
}

std::string Setting::absolute_path() const {
  if (text().starts_with('/')) return scalar;
  throw error(in_quotes(scalar) + " is not an absolute path", "start it with /");
}

std::string Setting::secrets_path() const {
  if (text().starts_with('/')) return scalar;
  throw error("it is not an absolute path",
              "put the secret in a file that only root can read, and name that file");
}

bool Setting::flag() const {
  const std::string word = lower_case(trim(text()));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  throw error(in_quotes(scalar) + " is neither true nor false", "write true or false");
}

std::uint64_t Setting::count(std::uint64_t least, std::uint64_t most, std::string_view unit) const {
  const std::string lowered = lower_case(trim(text()));
  std::string_view digits = lowered;
  if (digits.ends_with(unit)) digits.remove_suffix(unit.size());
  const auto number = parse_integer<std::uint64_t>(trim(digits));
  if (number && *number >= least && *number <= most) return *number;
  throw error(in_quotes(scalar) + (number ? " is out of range" : " is not a whole number"),
              fmt::format("give a number from {} to {}", least, most));
}

Nanos Setting::duration(Nanos least, Nanos most) const {
  const Nanos time =
      parsed([most](std::string_view written) { return parse_duration_up_to(written, most); });
  if (time >= least && time <= most) return time;
  throw error(
      in_quotes(scalar) + " is out of range",
      fmt::format("give a time from {} to {}", format_duration(least), format_duration(most)));
}

std::uint64_t Setting::bytes(std::uint64_t least, std::uint64_t most) const {
  const std::string lowered = lower_case(trim(text()));
  const std::string_view whole = lowered;
  parsed(refuse_unclear_mark);
  double amount = 0;
  const auto number = std::from_chars(whole.begin(), whole.end(), amount);
  const auto unit = bytes_in_unit(trim({number.ptr, whole.end()}));
  if (number.ec != std::errc{} || !unit || !std::isfinite(amount)) {
    throw error(in_quotes(scalar) + " is not a size", R"(write it like "512 MB" or "2 GiB")");
  }
  const double size = amount * *unit;
  if (size < static_cast<double>(least) || size > static_cast<double>(most)) {
    throw error(in_quotes(scalar) + " is out of range",
                fmt::format("give a size from {} MB to {} MB, with its unit", least / 1'000'000,
                            with_commas(most / 1'000'000)));
  }
  return static_cast<std::uint64_t>(size);
}

}  // namespace kheat
