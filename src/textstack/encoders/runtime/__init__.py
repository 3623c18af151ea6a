"""All that imports torch. It runs in a child process, through `encoders.process.call`."""
