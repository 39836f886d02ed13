"""Trains a variational autoencoder. This is the only package that needs PyTorch."""
