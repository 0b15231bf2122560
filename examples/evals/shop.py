"""The tools for tools.yaml."""

from umwelten import ToolError, tool

STOCK_AND_PRICE = {"chain": (14, 19), "tyre": (6, 31), "bell": (22, 7), "saddle": (0, 45)}


def _find(part: str) -> tuple[int, int]:
    if part.lower() not in STOCK_AND_PRICE:
        raise ToolError(f"There is no such part; there are {', '.join(STOCK_AND_PRICE)}")
    return STOCK_AND_PRICE[part.lower()]


@tool(effect="read")
def stock_of(part: str) -> int:
    """How many of a part are in stock."""
    return _find(part)[0]


@tool(effect="read")
def price_of(part: str) -> int:
    """The price of one such part, in dollars."""
    return _find(part)[1]


@tool
def reserve(part: str, count: int) -> str:
    """Put some of a part aside for the customer."""
    if count > _find(part)[0]:
        raise ToolError("There are not so many in stock")
    return f"Reserved: {count}"
