#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bpf/runtimes/scripts.h"

// What the daemon asks about language runtimes: see daemon/symbols/runtimes/runtimes.h. A
// `language` is a kheat::Language. Only that runtime's parser knows what `facts` and `state` hold.
namespace kheat::user {

inline constexpr std::size_t kLargestRuntimeState = 32U << 10U;

// The runtime that a file contains.
struct RuntimeFile {
  std::uint8_t language = 0;  // 0: it has none
  std::string version;        // for people: "CPython 3.12"
  std::string refusal;        // why its frames cannot be read, if they cannot
  std::string facts;
};

// Finds out where the runtime keeps things in one process.
struct AttachRuntime {
  std::uint32_t pid = 0;
  std::uint8_t language = 0;
  std::string facts;
  std::uint64_t load_bias = 0;  // an address in the process, less the same address in the file
};

// With neither a layout nor a refusal, the runtime is still starting.
struct RuntimeAttached {
  std::string layout;  // for its walker
  std::string state;   // for ReadScripts
  std::string refusal;
};

struct ReadScripts {
  std::uint32_t pid = 0;
  std::uint8_t language = 0;
  std::string state;
  std::vector<script_object> objects;
};

struct ScriptFunction {
  std::string name;
  std::string file;
  std::uint32_t first_line = 0;
  bool is_native = false;  // a stub of the runtime's own, which has no source

  bool operator==(const ScriptFunction&) const = default;
};

// A line of a function. Places are numbered from 1, and 0 is none.
struct ScriptPlace {
  std::uint32_t function = 0;  // an index
  std::uint32_t line = 0;      // 0 if it is not known
  std::uint32_t caller = 0;    // the earlier place that it is inlined into

  bool operator==(const ScriptPlace&) const = default;
};

// It holds up to the next span. The last also holds for SCRIPT_NO_POSITION.
struct ScriptSpan {
  std::uint32_t from = 0;  // a position
  std::uint32_t place = 0;

  bool operator==(const ScriptSpan&) const = default;
};

// What every position in an object's code stands for. Without spans, the object could not be read.
struct ScriptCode {
  std::vector<ScriptFunction> functions;
  std::vector<ScriptPlace> places;
  std::vector<ScriptSpan> spans;  // in order
};

struct ScriptsRead {
  std::vector<ScriptCode> codes;  // one for each object, or for as many as one answer has room for
  std::string state;              // replaces the process's, unless it is empty or too large
};

}  // namespace kheat::user
