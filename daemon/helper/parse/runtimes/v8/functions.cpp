#include "daemon/helper/parse/runtimes/v8/functions.h"

#include <algorithm>
#include <limits>

#include "daemon/base/byte_reader.h"

namespace kheat::user::v8 {
namespace {

constexpr std::uint64_t kScriptSource = 8, kScriptName = 16, kScriptLineOffset = 24;
constexpr std::uint64_t kScriptFunctions = 88, kScriptSourceUrl = 112;
constexpr std::uint32_t kLongestSource = 64U << 20U;

constexpr std::uint64_t kInterpreterDataBytecode = 8;

constexpr std::uint64_t kScopeLocalCount = 24;
constexpr std::int32_t kFewestHashedLocals = 75;
constexpr std::uint32_t kHasClassVariable = 1U << 10U;
constexpr std::uint32_t kHasName = 3U << 12U;
constexpr std::uint32_t kHasInferredName = 1U << 14U;

constexpr std::uint64_t kHeapPageBytes = 256U << 10U;
constexpr std::uint64_t kListLength = 16, kListData = 24;
constexpr std::uint64_t kScriptsAtOnce = 512;
// A Heap is a member of its Isolate, and points back at it from one of its first words.
constexpr std::uint64_t kHeapReach = 4096, kIsolateReach = 256U << 10U;
// Options of the build add and remove entries before the list of scripts.
constexpr std::uint64_t kScriptListSlack = 1024;

constexpr std::string_view kFileScheme = "file://";

// A module's name is a URL.
std::string path_of(std::string name) {
  if (name.starts_with(kFileScheme) && name.find('%') == std::string::npos) {
    name.erase(0, kFileScheme.size());
  }
  return name;
}

// What it reads outlasts the request, so it checks on its own that the script has stayed in place.
std::u16string source_between(const ProcessMemory& memory, Tagged script, std::int32_t id,
                              std::uint32_t from, std::uint32_t to) {
  Heap heap(memory);
  const bool is_in_place = v8_is_object(heap.field(script, 0)) != 0 &&
                           static_cast<std::int32_t>(heap.field(script, V8_SCRIPT_ID) >> 32U) == id;
  expect_in_memory(is_in_place, "a script has moved");
  std::u16string text = heap.characters(heap.field(script, kScriptSource), from, to);
  heap.expect_unchanged();
  return text;
}

}  // namespace

std::uint32_t Function::line_at(std::int64_t position) const {
  if (!script->lines || position < start || position > end) return 0;
  const std::int64_t line = std::int64_t{script->first_line} +
                            script->lines->line_at(static_cast<std::uint32_t>(position));
  return static_cast<std::uint32_t>(std::max<std::int64_t>(line, 0));
}

std::uint64_t Functions::isolate_of(const ProcessMemory& memory, Tagged object) const {
  const std::uint64_t page = object - object % kHeapPageBytes;
  const std::uint64_t metadata =
      version_.page_metadata != 0 ? memory.word(page + version_.page_metadata) : page;
  const std::uint64_t heap = memory.word(metadata + version_.metadata_heap);
  const std::string words = memory.bytes(heap, kHeapReach);
  for (ByteReader rest(words); !rest.done();) {
    const auto isolate = rest.read<std::uint64_t>();
    if (isolate < heap && heap - isolate < kIsolateReach) return isolate;
  }
  throw BadMemory("a page belongs to no isolate");
}

Tagged Functions::script_list_of(Heap& heap, Tagged script) {
  const Tagged isolate = isolate_of(heap.memory(), script) + V8_TAG;
  const auto is_list = [&](std::uint64_t offset) {
    try {
      // The first script is one of V8's or Node's own, which live as long as the isolate.
      Heap trial(heap.memory());
      const Tagged list = trial.expect(trial.field(isolate, offset), build_.types.list);
      return trial.type_of(trial.field(list, kListData) & ~kWeakBit) == build_.types.script;
    } catch (const BadMemory&) {
      return false;
    }
  };
  for (std::uint64_t distance = 0; distance <= kScriptListSlack; distance += 8) {
    for (const std::uint64_t offset : {isolate_scripts_ + distance, isolate_scripts_ - distance}) {
      if (!is_list(offset)) continue;
      isolate_scripts_ = offset;
      return heap.field(isolate, offset);
    }
  }
  throw BadMemory("an isolate has no list of scripts");
}

// The collector clears a script's entry in the list before it frees anything of that script.
void Functions::expect_alive(Heap& heap, Tagged script, std::int32_t id) {
  const Tagged list = script_list_of(heap, script);
  // Scripts are listed as they are made, so few come later than their id.
  const auto length = static_cast<std::uint64_t>(std::max(heap.integer(list, kListLength), 0));
  const std::uint64_t likely = std::min(length, static_cast<std::uint64_t>(id) + 1);
  for (const auto& [first, last] : {std::pair{std::uint64_t{0}, likely}, {likely, length}}) {
    for (std::uint64_t end = last; end > first;) {
      const std::uint64_t count = std::min(end - first, kScriptsAtOnce);
      end -= count;
      const std::string entries =
          heap.memory().bytes(list - V8_TAG + kListData + 8 * end, 8 * count);
      ByteReader rest(entries);
      for (std::uint64_t at = end; !rest.done(); ++at) {
        if (rest.read<Tagged>() != (script | kWeakBit)) continue;
        if (heap.field(list, kListData + 8 * at) == (script | kWeakBit)) return;
      }
    }
  }
  throw BadMemory("a script is gone");
}

std::shared_ptr<Script> Functions::read_script(Heap& heap, Tagged script, std::int32_t id) {
  expect_alive(heap, script, id);
  std::shared_ptr<Script>& known = scripts_[{script, id}];
  if (known) return known;
  Script made{.file = path_of(heap.text(heap.field(script, kScriptName)))};
  if (made.file.empty()) made.file = path_of(heap.text(heap.field(script, kScriptSourceUrl)));
  if (made.file.empty()) made.file = "<anonymous>";
  made.first_line =
      static_cast<std::int32_t>(std::int64_t{heap.integer(script, kScriptLineOffset)} + 1);
  const Tagged source = heap.field(script, kScriptSource);
  if (heap.is_string(source) && heap.string_length(source) <= kLongestSource) {
    const ProcessMemory& memory = heap.memory();
    const std::uint32_t size = heap.string_length(source);
    std::uint64_t key = mix(isolate_of(memory, script), std::hash<std::string>{}(made.file));
    key = mix(mix(key, static_cast<std::uint32_t>(id)), size);
    const auto read = [&memory, script, id](std::uint32_t from, std::uint32_t to) {
      return source_between(memory, script, id, from, to);
    };
    made.lines.emplace(size, read, line_counts_.of(key));
  }
  heap.expect_unchanged();
  known = std::make_shared<Script>(std::move(made));
  return known;
}

void Functions::read_scope(Heap& heap, Function& function) const {
  const Tagged scope =
      heap.expect(heap.field(function.shared, build_.shared_scope), build_.types.scope);
  const auto flags = heap.memory().read<std::uint32_t>(scope - V8_TAG + version_.scope_flags);
  const std::int64_t locals = heap.integer(scope, kScopeLocalCount);
  const std::int64_t words = locals + (locals < kFewestHashedLocals ? locals : 1);
  std::uint64_t at = version_.scope_locals + 8 * static_cast<std::uint64_t>(words);
  if ((flags & kHasClassVariable) != 0) at += 8;
  if ((flags & kHasName) != 0) {
    function.name = heap.text(heap.field(scope, at));
    at += 16;
  }
  if ((flags & kHasInferredName) != 0) {
    if (function.name.empty()) function.name = heap.text(heap.field(scope, at));
    at += 8;
  }
  if (version_.scope_range != 0) at = version_.scope_range;
  function.start = std::max(heap.integer(scope, at), 0);
  function.end = heap.integer(scope, at + 8);
}

Function Functions::read(Heap& heap, Tagged shared) {
  Tagged script = heap.field(heap.expect(shared, build_.types.shared), build_.layout.shared_script);
  if (heap.type_of(script) == build_.types.debug_info) {
    script = heap.field(script, V8_DEBUG_INFO_SCRIPT);
  }
  const Tagged id = heap.field(heap.expect(script, build_.types.script), V8_SCRIPT_ID);
  const auto literal_id =
      heap.memory().read<std::uint32_t>(shared - V8_TAG + build_.layout.shared_literal_id);
  Function function{.shared = shared,
                    .stamp = v8_function_stamp(script, id, literal_id),
                    .script = read_script(heap, script, static_cast<std::int32_t>(id >> 32U)),
                    .end = std::numeric_limits<std::int32_t>::max()};
  const Tagged all = heap.expect(heap.field(script, kScriptFunctions), build_.types.weak_array);
  expect_in_memory(literal_id < heap.length(all) &&
                       heap.field(all, V8_ARRAY_DATA + 8ULL * literal_id) == (shared | kWeakBit),
                   "a function is gone");
  // The first function of a script is its top level.
  if (literal_id != 0) read_scope(heap, function);
  if (function.name.empty()) function.name = "(anonymous)";
  return function;
}

Tagged Functions::bytecode_of(Heap& heap, Tagged shared) const {
  Tagged data = heap.field(shared, V8_SHARED_DATA);
  if (heap.type_of(data) == build_.types.code) {
    data = heap.field(data, version_.code_deoptimization);
  }
  if (heap.type_of(data) == build_.types.interpreter_data) {
    data = heap.field(data, kInterpreterDataBytecode);
  }
  return heap.type_of(data) == build_.types.bytecode ? data : 0;
}

}  // namespace kheat::user::v8
