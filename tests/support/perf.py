"""perf, as a peer in a guest."""

# The first words of its command line. Looking through the kernel's modules would take it a minute.
PERF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /usr/lib/modules && exec perf "$@"', "-"]
