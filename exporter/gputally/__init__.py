"""Who held which GPUs, how much of that time they used, and what it produced and cost.

The interface is the command line, the series and the files. Of Python, only `__version__` is public.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
