#include "daemon/collect/tracers/switched_tracer.h"

#include <algorithm>
#include <ctime>
#include <iterator>
#include <utility>

namespace kheat {
namespace {

Nanos own_thread_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

MeasureTable SwitchedTracer::Rows::table(const Measure& measure) const {
  MeasureTable made{.measure = measure};
  made.rows.reserve(rows_.size());
  for (const auto& [key, amounts] : rows_) made.rows.push_back({key, amounts});
  return made;
}

bool SwitchedTracer::attached() const {
  const std::lock_guard lock(mutex_);
  return program_ != nullptr;
}

void SwitchedTracer::turn(bool on, Nanos threshold, const std::vector<unsigned>& left_out) {
  if (!on || !has_subject()) return replace_program(nullptr, on);
  try {
    if (attached() && !program_->is_outgrown()) {
      const std::lock_guard lock(mutex_);
      program_->set_threshold(threshold);
      program_->leave_out(left_out);
    } else {
      std::unique_ptr<TraceProgram> program = attach(threshold);
      program->leave_out(left_out);
      replace_program(std::move(program), true);
    }
  } catch (...) {
    replace_program(nullptr, false);
    throw;
  }
}

void SwitchedTracer::replace_program(std::unique_ptr<TraceProgram> program, bool on) {
  // The old program detaches after the lock is let go, so the collector never waits for that.
  const std::lock_guard lock(mutex_);
  if (on) {
    take_from_program();
    if (!on_since_) on_since_ = mono_now();
  } else {
    on_since_.reset();
    taken_ = {};
  }
  program_.swap(program);
}

void SwitchedTracer::take_from_program() {
  if (!program_) return;
  TraceDrain drain = program_->drain();
  drain.cost += taken_.cost;
  drain.blind += taken_.blind;
  drain.lost += taken_.lost;
  std::move(taken_.sites.begin(), taken_.sites.end(), std::back_inserter(drain.sites));
  taken_ = std::move(drain);
}

void SwitchedTracer::close_window(MonoTime /*end*/, const Prepare& prepare) {
  closed_.reset();
  std::unique_lock lock(mutex_);
  if (!on_since_) return;
  const Nanos began = own_thread_time();
  const MonoTime now = mono_now();
  covered_ = now - *std::exchange(on_since_, now);
  take_from_program();
  closed_ = std::exchange(taken_, {});
  lock.unlock();
  prepare_stacks(*closed_, prepare);
  closed_->cost += own_thread_time() - began;
}

void SwitchedTracer::fill(Namer& namer, Window& window) {
  if (!closed_) return;
  const Nanos began = own_thread_time();
  std::vector<MeasureTable> tables = name(*closed_, namer);
  tables.front().cost = closed_->cost + own_thread_time() - began;
  tables.front().lost = closed_->lost;
  for (MeasureTable& table : tables) {
    table.covered = std::max(covered_ - closed_->blind, 0ns);
    window.tables.push_back(std::move(table));
  }
  closed_.reset();
}

}  // namespace kheat
