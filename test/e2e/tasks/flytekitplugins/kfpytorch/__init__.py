"""A stand-in for the Elastic task of flytekitplugins-kfpytorch 1.16, which conda-forge does not have."""

from .task import Elastic

__all__ = ["Elastic"]
