#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/helper/parse/runtimes/hotspot/java_method.h"

namespace kheat::user {

// A PcDesc: a position for which the compiler has noted the methods and bytecodes in progress.
struct DebugPoint {
  std::uint32_t position = 0;  // after a call, or at a poll
  std::uint32_t scope = 0;     // an offset in `scopes`
  bool is_poll = false;        // the check for a safepoint in a loop
};

// What an nmethod records about its code.
struct DebugInfo {
  unsigned version = 0;
  std::uint64_t method = 0;
  std::vector<DebugPoint> points;  // in order
  // Each point describes all the code since the one before, as with -XX:+DebugNonSafepoints.
  bool is_complete = false;
  // Each scope starts with the offset of its caller's, an index from 1 in `metadata`, and its
  // offset in the bytecode plus 1.
  std::string scopes;
  std::vector<std::uint64_t> metadata;
};

// The result must outlive the call of compiled_code().
using MethodAt = std::function<const JavaMethod&(std::uint64_t address)>;

// By default only calls and polls have points, so a caller's frames are exact and the running
// code's are not recorded. That code is given the inlined methods that the points on both sides of
// it share, or those of the loop that it leads up to. Throws BadMemory.
ScriptCode compiled_code(const DebugInfo& info, const MethodAt& method_at);

}  // namespace kheat::user
