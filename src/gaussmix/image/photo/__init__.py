"""Photographs: segments as regions, each with its own mixture of colours and textures."""
