#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "bpf/runtimes/scripts.h"
#include "daemon/kernel/bpf/bpf_maps.h"

namespace kheat {

// The daemon's end of the walkers of language runtimes. A `key` is script_process_key().
class ScriptWalker {
 public:
  virtual ~ScriptWalker() = default;

  // Has the process's stacks walked with its runtime's help. False if there is no room among the
  // keys of its bucket. Throws Error.
  virtual bool attach(std::uint64_t key, script_runtime runtime, std::string_view layout) = 0;
  virtual void detach(std::uint64_t key) = 0;

  virtual std::vector<script_request> take_requests() = 0;
  // Has the object sent again when it is next met.
  virtual void forget(std::uint64_t id) = 0;
};

// Those walkers' maps. They take 1.5 MB, and are made for the first process. For one thread.
class ScriptMaps : public ScriptWalker {
 public:
  // `watch` is then given a descriptor that is readable while requests wait.
  // `load_walkers` is called before each process is attached, and may throw Error.
  ScriptMaps(const BpfMaps& maps, std::function<void(int)> watch,
             std::function<void()> load_walkers);
  ~ScriptMaps() override;

  bool attach(std::uint64_t key, script_runtime runtime, std::string_view layout) override;
  void detach(std::uint64_t key) override;
  std::vector<script_request> take_requests() override;
  void forget(std::uint64_t id) override;

 private:
  struct Made;

  int tables_holder_;
  int ring_holder_;
  std::function<void(int)> watch_;
  std::function<void()> load_walkers_;
  std::unique_ptr<Made> made_;
};

}  // namespace kheat
