#pragma once

#include "daemon/helper/protocol/messages.h"

// The jobs that read a process's memory. They open it for reading only, and leave the rest to a
// parser. They throw Error, and can block.
namespace kheat::user {

Reply attach_runtime(const AttachRuntime& request);
Reply read_scripts(const ReadScripts& request);

}  // namespace kheat::user
