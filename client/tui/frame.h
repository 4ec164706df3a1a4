#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/tui/navigator.h"
#include "client/tui/terminal.h"

// The rows of the terminal view, from the bar on top to the keys below. No I/O.
namespace kheat {

// What is shown whatever the screen.
struct Surroundings {
  std::optional<v1::Coverage> coverage;  // of the last answer that had one
  Topics topics;                         // of the screen
  std::string banner;                    // firing alerts, or a lost connection
  std::string own_cost;
};

// What is left for a screen's lines.
Room body_room(const Surroundings& surroundings, Room terminal, WallTime now);

std::vector<Spans> compose_frame(Navigator& navigator, const Surroundings& surroundings,
                                 Room terminal, WallTime now);

}  // namespace kheat
