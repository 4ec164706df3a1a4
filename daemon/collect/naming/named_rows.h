#pragma once

#include "daemon/collect/naming/namer.h"
#include "daemon/kernel/sampling/cpu_speeds.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/window.h"

namespace kheat {

// Fills the window's rows, tallies and bounds from the raw ones: names them, settles each one's
// context and who pays, sets idle samples aside, turns cycles into time, and merges equal rows.
// `window.event` must be set.
void name_rows(const RawWindow& raw, Namer& namer, CpuSpeeds& speeds, Window& window);

}  // namespace kheat
