#pragma once

#include "daemon/helper/protocol/messages.h"
#include "daemon/process/channel.h"

// Finds the files that a perf.data file names, by what is known of their builds. Only a kheatd that
// replays asks for these, and it has its user's privilege. Each throws Error with the reason why no
// file is known to be the one.
namespace kheat::user {

FileIndexed index_build(const IndexBuild& request, Descriptors& descriptors);
KernelBuildRead read_kernel_build(const ReadKernelBuild& request, Descriptors& descriptors);
PerfMapRead read_left_perf_map(const ReadLeftPerfMap& request);

}  // namespace kheat::user
