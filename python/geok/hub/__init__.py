"""A local repository for Hugging Face's `kernels`, which imports this file under a name of its own.

So the import is absolute: it must find the one installed geok.
"""

from geok import layers

__all__ = ["layers"]
