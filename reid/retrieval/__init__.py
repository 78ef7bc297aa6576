"""Inference with a trained model: embedding, galleries, matching, thresholds and ONNX export."""
