import json
from pathlib import Path

from skillramp import SkillError

ORDERS = json.loads((Path(__file__).parent / "sample_orders.json").read_bytes())


def run(params):
    order_id = params["order_id"].strip().removeprefix("#").upper()
    if order_id not in ORDERS:
        raise SkillError(f"There is no order {order_id}. Ask the user to check the number.")
    order = {"order_id": order_id, **ORDERS[order_id], "sample_data": True}
    if params["detail"] == "basic":
        del order["logistics"]
    return order
