#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

namespace kheat {

// Memory that several threads draw on. Any thread.
class MemoryBudget {
 public:
  void set_limit(std::uint64_t bytes) { limit_ = bytes; }
  std::uint64_t used() const { return used_; }

  // Takes all of it, or none.
  bool take(std::uint64_t bytes);
  void give_back(std::uint64_t bytes) { used_ -= bytes; }

 private:
  std::atomic<std::uint64_t> limit_ = 0;
  std::atomic<std::uint64_t> used_ = 0;
};

class OverBudget : public std::bad_alloc {
 public:
  const char* what() const noexcept override { return "over the memory budget"; }
};

// While one exists, what its thread holds from `new` is drawn from a budget, and `new` throws
// OverBudget once the budget has no more. So a query is bounded whatever containers it uses, with
// no code of its own. kheatd's `new` and `delete` report here: see app/metered_new.cpp.
//
// It does not throw while the stack unwinds. A query of up to kOverdraft never fails, and small
// allocations may overdraw by as much, so nearly every throw comes from a growing vector or string.
class MemoryMeter {
 public:
  static constexpr std::int64_t kOverdraft = 4 << 20;

  // For code that `new` must not throw in, such as a destructor that allocates. What that code
  // allocates is still counted.
  class Lenient {
   public:
    Lenient() { ++lenient; }
    ~Lenient() { --lenient; }
    Lenient(const Lenient&) = delete;
    Lenient& operator=(const Lenient&) = delete;
  };

  explicit MemoryMeter(MemoryBudget& budget) : budget_(budget) { current = this; }
  ~MemoryMeter();
  MemoryMeter(const MemoryMeter&) = delete;
  MemoryMeter& operator=(const MemoryMeter&) = delete;

  // The calling thread's, or null.
  static MemoryMeter* of_this_thread() { return current; }

  void allocating(std::size_t bytes, bool may_throw);
  void freed(std::size_t bytes) noexcept;

  // The most that it has held.
  std::uint64_t peak() const { return static_cast<std::uint64_t>(peak_); }

 private:
  static inline thread_local MemoryMeter* current = nullptr;
  static inline thread_local int lenient = 0;

  MemoryBudget& budget_;
  std::int64_t held_ = 0;
  std::int64_t drawn_ = 0;
  std::int64_t peak_ = 0;
};

}  // namespace kheat
