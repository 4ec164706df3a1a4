#pragma once

#include <cstdint>

// The programs that are installed with kheatd, for it alone to run. They are held open, so a daemon
// that outlives an upgrade of its package still runs those of its own build. Any thread.
namespace kheat {

enum class OwnProgram : std::uint8_t { helper, post };

// Opens them all, once. main() calls it, so that this happens before any upgrade.
void hold_own_programs();

// An O_PATH descriptor that stays open. Throws Error if the program was missing.
int descriptor_of(OwnProgram program);

const char* name_of(OwnProgram program);

}  // namespace kheat
