// Kernel code over time.
