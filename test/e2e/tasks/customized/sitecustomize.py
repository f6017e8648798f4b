"""Stands for the sitecustomize of an image."""

import sys

sys.image_mark = "customized"
