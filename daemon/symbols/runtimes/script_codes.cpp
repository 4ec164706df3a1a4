#include "daemon/symbols/runtimes/script_codes.h"

#include <algorithm>
#include <string>

#include "daemon/base/hash.h"

namespace kheat::user {
namespace {

// No compiler inlines deeper, and this bounds the frames that one word of a stack can become.
constexpr unsigned kDeepestInlining = 128;
// The node of a table, the shared count, and the allocator's share.
constexpr std::size_t kSharedOverhead = 128;

std::size_t script_bytes(const ScriptFunction& function) {
  return kSharedOverhead + sizeof function + function.name.size() + function.file.size();
}

std::size_t script_bytes(const KnownCode& code) {
  return kSharedOverhead + sizeof code + code.functions.size() * sizeof(code.functions.front()) +
         code.places.size() * sizeof(ScriptPlace) + code.spans.size() * sizeof(ScriptSpan);
}

std::uint64_t script_hash(const ScriptFunction& function) {
  const std::hash<std::string> hash;
  return mix_into(mix_into(function.first_line, hash(function.name)), hash(function.file));
}

std::uint64_t script_hash(const KnownCode& code) {
  std::uint64_t hash = 0;
  for (const auto& function : code.functions) {
    hash = mix_into(hash, reinterpret_cast<std::uintptr_t>(function.get()));
  }
  for (const ScriptPlace& place : code.places) hash = mix_into(hash, place.line);
  for (const ScriptSpan& span : code.spans) hash = mix_into(hash, span.from);
  return hash;
}

bool is_sound(const ScriptCode& code) {
  std::vector<unsigned> depths{0};
  for (const ScriptPlace& place : code.places) {
    if (place.function >= code.functions.size() || place.caller >= depths.size() ||
        depths[place.caller] == kDeepestInlining) {
      return false;
    }
    depths.push_back(depths[place.caller] + 1);
  }
  const auto has_place = [&](const ScriptSpan& span) { return span.place <= code.places.size(); };
  return !code.spans.empty() && std::ranges::all_of(code.spans, has_place) &&
         std::ranges::is_sorted(code.spans, {}, &ScriptSpan::from);
}

}  // namespace

KnownCode::Lines KnownCode::at(std::uint32_t position) const {
  const auto after = std::ranges::upper_bound(spans, position, {}, &ScriptSpan::from);
  Lines lines;
  for (std::uint32_t number = after == spans.begin() ? 0 : (after - 1)->place; number != 0;) {
    const ScriptPlace& place = places[number - 1];
    lines.push_back({functions[place.function].get(), place.line});
    number = place.caller;
  }
  return lines;
}

template <typename Value>
std::shared_ptr<const Value> ScriptCodes::share(ByHash<Value>& known, Value value) {
  const std::uint64_t hash = script_hash(value);
  // Only the first of a hash is compared, so values that are made to collide cost no more time.
  const auto same = known.find(hash);
  if (same != known.end() && *same->second == value) return same->second;
  bytes_ += script_bytes(value);
  return known.emplace(hash, std::make_shared<const Value>(std::move(value)))->second;
}

std::shared_ptr<const KnownCode> ScriptCodes::intern(ScriptCode code) {
  if (!is_sound(code)) return nullptr;
  KnownCode known{.places = std::move(code.places), .spans = std::move(code.spans)};
  known.places.shrink_to_fit();
  known.spans.shrink_to_fit();
  known.functions.reserve(code.functions.size());
  for (ScriptFunction& function : code.functions) {
    known.functions.push_back(share(functions_, std::move(function)));
  }
  return share(codes_, std::move(known));
}

void ScriptCodes::sweep() {
  const auto is_unused = [&](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    bytes_ -= script_bytes(*entry.second);
    return true;
  };
  std::erase_if(codes_, is_unused);
  std::erase_if(functions_, is_unused);
}

}  // namespace kheat::user
