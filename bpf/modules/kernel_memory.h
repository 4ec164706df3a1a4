// What the reader of kernel memory shares with the daemon.
#pragma once

#define KERNEL_READ_BYTES 32768
