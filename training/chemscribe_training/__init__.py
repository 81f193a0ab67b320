"""Data readers, LoRA training and evaluation. Only the training modules import torch."""
