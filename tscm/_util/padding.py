"""Lengths to pad arrays to, so that few shapes need compiling."""


def power_of_two(size: int, least: int) -> int:
    """The length to pad an axis to, so that few shapes need compiling."""
    return max(least, 1 << (size - 1).bit_length())


def padded_rows(rows: int) -> int:
    """One of a few lengths, so that few tables need a new compilation and little work goes on padding."""
    step = min(power_of_two(rows // 8, 1024), 8192) if rows > 512 else 512
    return -(-rows // step) * step
