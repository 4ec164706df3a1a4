#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <string>

#include "daemon/model/health.h"
#include "daemon/model/owner.h"
#include "daemon/model/window.h"

namespace kheat {

class Metrics;

// Running totals of charged CPU time by module, built-in, subsystem and context, for /metrics.
// O(rows) a window. One thread at a time.
//
// Programs with ever new names must not make series without end. So beyond kMostModules a newcomer
// counts as [other], unless it is heavy: then it takes the place of the module that has gone unseen
// the longest. Built-ins have as many series again.
class ModuleSeconds {
 public:
  static constexpr std::size_t kMostModules = 128;

  void add(const Window& window);
  void write(Metrics& out) const;
  // Names the bound for an hour after a module has gone without its series.
  void report(Health& health) const;

 private:
  struct ModuleName {
    ImageKind kind = ImageKind::unknown;
    std::string name;

    auto operator<=>(const ModuleName&) const = default;
  };
  using ByContext = std::array<Weight, kContextCount>;
  struct Total {
    ByContext weights{};
    WallTime last_seen{};
  };

  struct Series {
    std::map<ModuleName, Total> named;
    Total other;

    void add(const Window& window, const std::map<ImageId, ByContext>& by_image);
    Total& total_for(const ModuleName& module, bool heavy, WallTime now);
    void write(Metrics& out, double (*amount)(const Weight&)) const;
  };

  Series modules_, builtins_;
  std::array<Nanos, kSubsystemCount> subsystems_{};
  WallTime newest_{};
  ByContext contexts_{};
  std::size_t cpus_ = 0;
};

}  // namespace kheat
