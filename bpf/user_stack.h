// What the walker of user stacks shares with the daemon.
#pragma once

#include <linux/types.h>

// A multiple of 8.
#define USER_STACK_DEPTH 128

// Why a walk ended.
enum user_stack_end {
  USER_STACK_NONE,  // the task has no user side
  USER_STACK_FRAME_POINTERS,
};
