"""The host's side of a guest run: kernels, test modules and QEMU."""
