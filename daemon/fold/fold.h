#pragma once

#include <cstddef>
#include <vector>

#include "daemon/fold/coarsener.h"
#include "daemon/model/window.h"

// Folding makes fewer rows with the same totals. Light rows give up detail step by step, and merge:
// first the pids of light processes, then offsets, callers, their function, and last their process.
// No row's weight, context, work or charged module is ever changed, and none is dropped. Each
// function here costs a few hash lookups per row.
namespace kheat {

// Adds up the rows that are alike.
void merge_rows(std::vector<Row>& rows);
void merge_rows(std::vector<TableRow>& rows);

// Leaves about `cap` rows: more only if there are more combinations of modules, contexts and works.
void fold_rows(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener);

// Leaves about `cap` stack nodes in use: the lightest rows beyond that lose their callers.
void fold_stacks(std::vector<Row>& rows, std::size_t cap, Coarsener& coarsener);

// As fold_rows, for the table of another measure. Every row keeps its cause, subject, module and
// flags.
void fold_table(MeasureTable& table, std::size_t cap, Coarsener& coarsener);

// Removes the dimensions that a resolution lacks. Rows are not merged.
void drop_dimensions(Window& window, const Resolution& resolution, Coarsener& coarsener);

// About `cap` rows of leaf functions and outlines, without threads or CPUs.
std::vector<Row> summarize_rows(const std::vector<Row>& rows, std::size_t cap,
                                Coarsener& coarsener);

}  // namespace kheat
