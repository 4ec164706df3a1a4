"""perf, as a peer in a guest."""

from .process import run

# The first words of its command line. Looking through the kernel's modules would take it a minute.
PERF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /usr/lib/modules && exec perf "$@"', "-"]


def perf(*arguments, **options):
    """Without the kernel's symbols, whose reading takes minutes under emulation."""
    hide = 'mount --bind /dev/null /proc/kallsyms && exec "$@"'
    return run("unshare", "--mount", "sh", "-c", hide, "-", *PERF, *arguments, **options).stdout
