#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "daemon/query/engine/names.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/common.pb.h"

// Where in each function the samples hit.
namespace kheat {

// One of the bodies of code that go by a function's name.
struct CodeBody {
  std::string build_id;
  std::string path;
  std::uint64_t start = 0;
  std::uint32_t size = 0;
  BlobId code = 0;

  auto operator<=>(const CodeBody&) const = default;
};

struct BodySamples {
  Weight all;
  std::map<std::int64_t, Weight> by_offset;  // from its start; padding before it counts as its own
  Weight unplaced;                           // history has dropped their offsets
  std::set<std::uint32_t> pids;              // a few of those that ran it
  WallTime first_seen{};                     // the end of the first window that has it
};

struct LineSamples {
  Weight self;
  Weight charged;  // with the native and kernel code that it called
};

struct FunctionSamples {
  Weight all;
  std::map<CodeBody, BodySamples> bodies;      // of native code
  std::map<std::uint32_t, LineSamples> lines;  // of a script; 0 stands for unknown ones
};

struct SampledFunctions {
  v1::Coverage coverage;
  NameTable names;  // also of the functions that only called others
  std::map<SymbolId, FunctionSamples> running;
};

// An addition per row, and a few map lookups for each sampled place in each catalog.
SampledFunctions gather_function_samples(const QueryInput& input, const v1::Filter& filter);

}  // namespace kheat
