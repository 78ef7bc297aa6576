"""ONNX export: for trackers, in int8, and with short features."""
