"""An encoder as one ONNX Runtime graph, which runs on the CPU without torch."""
