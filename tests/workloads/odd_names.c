// odd_names THREAD_NAME
//
// Burns for ever under that name, in a function whose symbol is HTML markup. Prints "ready" first.
#include <sys/prctl.h>

#include "workload.h"

void in_markup(void) __asm__("\"</script><img src=x onerror=alert(1)>\"");

void in_markup(void) { burn(); }

int main(int argc, char** argv) {
  if (argc != 2 || prctl(PR_SET_NAME, argv[1]) != 0) die("odd_names THREAD_NAME");
  announce("ready");
  for (;;) in_markup();
}
