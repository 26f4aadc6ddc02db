"""All that needs PyTorch: backbones, the trainer, its methods and losses, and the analyses."""
