"""All that imports torch: training, GPUs, and other architectures. It runs only in the child process."""
