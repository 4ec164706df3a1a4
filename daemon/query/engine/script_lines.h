#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "kheat/v1/common.pb.h"

// Which line of a script is behind a row: the innermost one on its stack.
namespace kheat {

// "python", "java" or "javascript". "user" for any other language.
std::string_view frame_kind(Language language);

// One thread. A catalog without scripts costs one pass over its functions.
class ScriptCallers {
 public:
  // The rows and stacks given below belong to this catalog, which must stay alive.
  void enter(const Catalog& catalog);

  // kNone if the stack has no script frame.
  FrameId innermost(StackId stack) const { return frames_.empty() ? kNone : frames_[stack]; }
  // The same, and kNone for interrupt work, which the script did not ask for.
  FrameId behind(const Row& row) const;

 private:
  const Catalog* catalog_ = nullptr;
  std::vector<FrameId> frames_;  // by stack
};

// Leaves `cores` alone.
void describe_script_line(const Catalog& catalog, FrameId frame, v1::ScriptLine& line);

// Adds rows up by the script line behind them. One thread.
class ScriptLineTally {
 public:
  using Lines = google::protobuf::RepeatedPtrField<v1::ScriptLine>;

  // All rows up to the next leave() belong to one catalog.
  void add(const Catalog& catalog, const Row& row);
  void leave(const Catalog& catalog);

  // The heaviest first; a `limit` of 0 lists all. `cores` converts a row's value. Returns how many
  // the limit left out.
  std::uint32_t list(std::uint32_t limit, const std::function<double(std::int64_t)>& cores,
                     Lines& lines) const;

 private:
  struct Place {
    std::string file;
    std::uint32_t line = 0;
    std::string name;
    std::uint64_t first_line = 0;
    Language language = Language::native;

    auto operator<=>(const Place&) const = default;
  };

  bool entered_ = false;
  ScriptCallers callers_;
  std::map<FrameId, std::int64_t> by_frame_;
  std::map<Place, std::int64_t> by_place_;
};

}  // namespace kheat
