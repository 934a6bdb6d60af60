from tabulate import tabulate


def run(params):
    markdown = params["style"] == "markdown"
    rows = [
        {cell(name, markdown): cell(value, markdown) for name, value in row.items()}
        for row in params["rows"]
    ]
    # Left to itself, tabulate would round numbers and drop the zeros of a code such as 007.
    table = tabulate(rows, "keys", "github" if markdown else "simple", disable_numparse=True)
    return {"table": table}


def cell(value, markdown):
    text = "" if value is None else " ".join(str(value).split())
    return text.replace("|", r"\|") if markdown else text
