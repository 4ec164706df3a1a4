#pragma once

#include <cstddef>

namespace kheat {

// The columns of a block of windows, in the order in which they are stored. docs/formats.md says
// what each holds. A new one goes at the end, and must mean "none" when it is empty.
enum WindowColumn : std::size_t {
  kTableSizes,
  kLabelText,
  kImageFields,
  kFunctionNames,
  kFunctionImages,
  kFunctionPlaces,
  kFunctionCode,
  kFrameCounts,
  kFrameOffsets,
  kNodeReturns,
  kNodeChanges,
  kNodeFunctions,
  kNodeFrames,
  kThreadIds,
  kThreadLabels,
  kWindowFields,
  kTallyTimes,
  kTallyCounts,
  kRowStacks,
  kRowThreads,
  kRowCpus,
  kRowPayers,
  kRowSamples,
  kRowCycles,
  kRowTimes,
  kTableKeys,
  kTableAmounts,
  kTableBuckets,
  kBoundCounts,  // the first that a block may lack
  kHosts,
  kFunctionOrigins,
  kFrameLines,
  kLeftOutCpus,
  kWorks,
  kRowWorks,
  kTableWorks,
  kThreadPlaces,
  kHostFacts,
  kTableBounds,
  kRates,
  kWindowColumns,
};

}  // namespace kheat
