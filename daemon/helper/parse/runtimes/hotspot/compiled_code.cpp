#include "daemon/helper/parse/runtimes/hotspot/compiled_code.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "daemon/helper/parse/runtimes/process_memory.h"

namespace kheat::user {
namespace {

constexpr std::size_t kDeepestInlining = 256;

class InlinedPlaces {
 public:
  InlinedPlaces(const DebugInfo& info, const MethodAt& method_at, ScriptCode& code)
      : info_(info), method_at_(method_at), code_(code) {}

  std::uint32_t of_line(std::uint32_t line) { return place(info_.method, line, 0); }

  std::uint32_t of_scope(std::uint32_t scope, std::size_t depth = 0) {
    if (const auto known = scopes_.find(scope); known != scopes_.end()) return known->second;
    expect_in_memory(scope < info_.scopes.size() && depth < kDeepestInlining, "a scope is absent");
    VmStream stream(std::string_view(info_.scopes).substr(scope), info_.version);
    const std::uint32_t caller = stream.number();
    const std::uint32_t index = stream.number() - 1;
    // 0 is the method's entry, before its first bytecode.
    const std::uint32_t offset = std::max(stream.number(), 1U) - 1;
    expect_in_memory(index < info_.metadata.size(), "a scope has no method");
    const std::uint64_t method = info_.metadata[index];
    expect_in_memory(caller != 0 || method == info_.method, "a scope is of another method");
    const std::uint32_t outer = caller != 0 ? of_scope(caller, depth + 1) : 0;
    return scopes_[scope] = place(method, method_at_(method).line_at(offset), outer);
  }

  // The innermost method that is in progress at both places, at the line that it has in `next`.
  std::uint32_t between(std::uint32_t previous, std::uint32_t next) const {
    const std::vector<std::uint32_t> before = from_root(previous);
    const std::vector<std::uint32_t> after = from_root(next);
    std::uint32_t shared = after.front();
    for (std::size_t at = 0; at < std::min(before.size(), after.size()); ++at) {
      if (code_.places[before[at] - 1].function != code_.places[after[at] - 1].function) break;
      shared = after[at];
      if (before[at] != after[at]) break;
    }
    return shared;
  }

 private:
  std::uint32_t place(std::uint64_t method, std::uint32_t line, std::uint32_t caller) {
    const auto [function, is_new] = functions_.emplace(method, code_.functions.size());
    if (is_new) code_.functions.push_back(method_at_(method).function);
    const auto [found, is_new_place] =
        places_.emplace(std::tuple(function->second, line, caller), code_.places.size() + 1);
    if (is_new_place) code_.places.push_back({function->second, line, caller});
    return found->second;
  }

  std::vector<std::uint32_t> from_root(std::uint32_t place) const {
    std::vector<std::uint32_t> chain;
    for (; place != 0; place = code_.places[place - 1].caller) chain.push_back(place);
    std::ranges::reverse(chain);
    return chain;
  }

  const DebugInfo& info_;
  const MethodAt& method_at_;
  ScriptCode& code_;
  std::map<std::uint64_t, std::uint32_t> functions_;
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::uint32_t> places_;
  std::map<std::uint32_t, std::uint32_t> scopes_;
};

}  // namespace

ScriptCode compiled_code(const DebugInfo& info, const MethodAt& method_at) {
  ScriptCode code;
  InlinedPlaces places(info, method_at, code);
  const auto add = [&](std::uint32_t from, std::uint32_t place) {
    if (code.spans.empty() || code.spans.back().place != place) code.spans.push_back({from, place});
  };
  // The walker gives position 0 to a method that has no frame yet, or none any more.
  const JavaMethod& method = method_at(info.method);
  add(0, places.of_line(method.function.first_line));
  const std::uint32_t anywhere = places.of_line(method.only_line());
  std::uint32_t from = 1;
  std::uint32_t previous = anywhere;
  for (const DebugPoint& point : info.points) {
    if (point.position <= from || point.position >= SCRIPT_NO_POSITION) continue;
    const std::uint32_t place = places.of_scope(point.scope);
    if (!info.is_complete && !point.is_poll && from < point.position - 1) {
      add(from, places.between(previous, place));
      from = point.position - 1;
    }
    add(from, place);
    from = point.position;
    previous = place;
  }
  add(from, places.between(anywhere, previous));
  add(SCRIPT_NO_POSITION, anywhere);
  return code;
}

}  // namespace kheat::user
