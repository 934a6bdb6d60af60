"""A small marketplace whose skills are honest neighbours, in similar words."""

from skillramp.core.skill.manifest import Listing

CARDS = {
    "query_order": (
        "Use when the user asks where one order is or what it cost.",
        ["order status", "tracking number", "物流"],
        ["Where is order A1001?", "Has my order A1002 shipped yet?", "What did my order cost?"],
    ),
    "cancel_order": (
        "Use when the user asks to cancel one order before it has shipped.",
        ["cancellation", "call off"],
        ["Cancel order A1001", "I no longer want order A1002", "Stop my order before it ships"],
    ),
    "refund_order": (
        "Use when the user asks for money back on one order.",
        ["refund", "money back", "退款"],
        ["Refund order A1001", "I want my money back for A1002", "这个订单我要退款"],
    ),
    "report_sales": (
        "Use when the user asks for totals over many orders, by week or by region.",
        ["revenue", "sales report"],
        ["How many orders came in last week?", "Revenue by region", "Total sales for March"],
    ),
    "check_weather": (
        "Use when the user asks about the weather in one city.",
        ["forecast", "temperature", "天气"],
        ["Will it rain in Paris tomorrow?", "How hot is it in Cairo?", "北京明天天气怎么样"],
    ),
    "convert_currency": (
        "Use when the user asks to convert an amount between two currencies.",
        ["exchange rate", "forex"],
        ["Convert 100 dollars to euros", "How many yen is one pound?", "What is the euro worth?"],
    ),
    "convert_units": (
        "Use when the user asks to convert an amount between two units.",
        ["metric", "imperial"],
        ["Convert 100 miles to km", "How many grams is one pound?", "What is 5 feet in metres?"],
    ),
    "archive_files": (
        "Use when the user asks to tidy a folder by moving files into folders by type.",
        ["tidy folder", "整理文件"],
        ["Tidy my downloads folder", "Sort these files by type", "把桌面的文件整理一下"],
    ),
}


def card(name):
    return dict(zip(("description", "keywords", "examples"), CARDS[name], strict=True))


def listing(name, version="1.0.0", *, like=None, **keys):
    keys = card(like or name) | keys
    frozen = {
        key: tuple(value) if isinstance(value, list) else value for key, value in keys.items()
    }
    return Listing(name, version, **frozen)


SHOP = [listing(name) for name in CARDS]
