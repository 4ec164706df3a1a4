#include "daemon/helper/parse/runtimes/runtime.h"

#include <array>

#include "daemon/helper/parse/runtimes/hotspot/hotspot.h"
#include "daemon/helper/parse/runtimes/python/python.h"
#include "daemon/helper/parse/runtimes/v8/v8.h"
#include "daemon/helper/protocol/wire.h"
#include "daemon/process/channel.h"

namespace kheat::user {
namespace {

constexpr std::array kRuntimes{
    &kPython,
    &v8::kRuntime,
    &kHotSpot,
};

// An answer stops growing at this size, and no one object may add more.
constexpr std::size_t kFullAnswer = kLargestMessage / 4;
constexpr std::size_t kLongestScriptName = 1000;

const Runtime& runtime_of(std::uint8_t language) {
  for (const Runtime* runtime : kRuntimes) {
    if (runtime->language == Language{language}) return *runtime;
  }
  throw Error("its runtime is not known");
}

void shorten(std::string& name) {
  if (name.size() > kLongestScriptName) name.replace(kLongestScriptName, name.size(), "...");
}

ScriptCode read_or_nothing(const ScriptReader& read, const script_object& object) {
  try {
    ScriptCode code = read(object);
    for (ScriptFunction& function : code.functions) {
      shorten(function.name);
      shorten(function.file);
    }
    return code;
  } catch (const BadMemory&) {
    return {};
  }
}

}  // namespace

RuntimeFile recognise_runtime(const ElfFile& file, const FileFunctions& functions) {
  for (const Runtime* runtime : kRuntimes) {
    std::optional<RuntimeFile> found = runtime->recognise(file, functions);
    if (!found) continue;
    found->language = static_cast<std::uint8_t>(runtime->language);
    return *found;
  }
  return {};
}

RuntimeAttached attach_in_memory(const AttachRuntime& request, const ProcessMemory& memory) {
  try {
    return runtime_of(request.language).attach(request.facts, request.load_bias, memory);
  } catch (const BadMemory&) {
    return {};
  }
}

ScriptsRead read_in_memory(const ReadScripts& request, const ProcessMemory& memory) {
  const ScriptReader read = runtime_of(request.language).reader(request.state, memory);
  ScriptsRead answer;
  std::size_t bytes = 0;
  for (const script_object& object : request.objects) {
    ScriptCode code = read_or_nothing(read, object);
    const std::size_t size = to_wire(code).size();
    answer.codes.push_back(size <= kFullAnswer ? std::move(code) : ScriptCode{});
    bytes += size;
    if (bytes > kFullAnswer) break;
  }
  if (read.next_state) answer.state = read.next_state();
  return answer;
}

}  // namespace kheat::user
