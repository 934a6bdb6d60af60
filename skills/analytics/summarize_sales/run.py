import csv
from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from skillramp import SkillError

SALES = list(csv.DictReader((Path(__file__).parent / "sample_sales.csv").read_text().splitlines()))
DAY = timedelta(days=1)
PERIODS = {
    "day": date.isoformat,
    "week": lambda day: day.strftime("%G-W%V"),
    "month": lambda day: day.strftime("%Y-%m"),
}


def run(params):
    start = date.fromisoformat(params["start_date"])
    try:
        end = date.fromisoformat(params["end_date"]) if "end_date" in params else start + 6 * DAY
        previous = span(start - DAY - abs(end - start), start - DAY)
    except OverflowError:
        raise SkillError("These dates lie too far out.", code="INVALID_INPUT") from None
    if end < start:
        raise SkillError("end_date is before start_date.", code="INVALID_INPUT")

    groups = defaultdict(list)
    for sale in SALES:
        day = date.fromisoformat(sale["date"])
        if start <= day <= end and params["region"] in ("all", sale["region"]):
            groups[PERIODS[params["period"]](day)].append(sale)
    return {
        **span(start, end),
        "currency": "USD",
        "totals": add_up([sale for group in groups.values() for sale in group]),
        "rows": [{"period": period, **add_up(groups[period])} for period in sorted(groups)],
        "previous": previous,
        "sample_data": True,
    }


def span(start, end):
    return {"start_date": start.isoformat(), "end_date": end.isoformat()}


def add_up(sales):
    return {
        "orders": sum(int(sale["orders"]) for sale in sales),
        "revenue": float(sum(Decimal(sale["revenue"]) for sale in sales)),
    }
