"""Functions for the python steps of this workspace."""

from decimal import ROUND_HALF_UP, Decimal, InvalidOperation

from fuseway import step


def add_tax(net, rate):
    try:
        net = Decimal(str(net))
    except InvalidOperation:
        raise step.Error("bad_amount", "the line cannot be taxed", fields={"net": "is not a number"}) from None
    tax = (net * Decimal(rate)).quantize(Decimal("0.01"), ROUND_HALF_UP)
    return {"net": net, "tax": tax, "gross": net + tax}
