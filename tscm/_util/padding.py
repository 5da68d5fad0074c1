"""Lengths to pad arrays to, so that few shapes need compiling."""


def power_of_two(size: int, least: int) -> int:
    """The length to pad an axis to, so that few shapes need compiling."""
    return max(least, 1 << (size - 1).bit_length())
