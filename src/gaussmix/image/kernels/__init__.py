"""The compiled passes of segmentation."""
