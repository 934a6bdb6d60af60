from skillramp import SkillError


def run(params):
    current, previous = params["current"], params["previous"]
    if unpaired := sorted(current.keys() ^ previous.keys()):
        raise SkillError(f"Give both periods' figures for: {', '.join(unpaired)}.", "INVALID_INPUT")
    return {"changes": {name: change(current[name], previous[name]) for name in current}}


def change(current, previous):
    difference = round(current - previous, 9)
    return {
        "current": current,
        "previous": previous,
        "difference": difference,
        # Against the size of the earlier figure, so that a shrinking loss reads as a rise.
        "percent": round(100 * difference / abs(previous), 1) if previous else None,
        "direction": "up" if difference > 0 else "down" if difference < 0 else "flat",
    }
