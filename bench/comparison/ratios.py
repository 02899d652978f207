from statistics import median


def spread(ratios: list[float]) -> str:
    return f"{min(ratios):.2f} to {max(ratios):.2f}"


def ratio_cells(ratios: list[float]) -> str:
    """A table's columns Ratio and Range."""
    return f"**{median(ratios):.2f}** | {spread(ratios)}"
