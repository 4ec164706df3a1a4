#pragma once

#include <optional>
#include <string_view>

#include "daemon/model/catalog.h"

namespace kheat {

// Code that the kernel compiles from a classic BPF program. It has no symbol, and no event tells of
// it, so only its caller says what it is.
struct ClassicFilter {
  std::string_view name;  // "[seccomp filter]"
  Subsystem subsystem;
};

// The filter that this function of the kernel runs, if it runs one.
std::optional<ClassicFilter> filter_run_by(std::string_view function);

}  // namespace kheat
