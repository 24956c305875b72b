"""Functions for the python steps of this workspace."""

from decimal import ROUND_HALF_UP, Decimal


def add_tax(net, rate):
    net = Decimal(str(net))
    tax = (net * Decimal(rate)).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return {"net": net, "tax": tax, "gross": net + tax}
