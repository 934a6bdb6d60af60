def run(params):
    return {"state": "shipped"}
