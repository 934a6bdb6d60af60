# The demo's skills, each with the requests that its agents get. All their data is made up.
# Each item of `asked` is a request, the parameters that a model would send for it, and perhaps
# the right answer, which the agents check and report as the measure `correct`.

query_order:
  domain: shop
  manifest:
    tier: L3
    owner: commerce
    description: Use when the user asks whether one order has shipped, or what it cost.
    not_for: A parcel that is on its way; use track_parcel.
    keywords: [order status, order total, 订单状态]
    tags: [orders]
    examples:
      - Has order A1001 shipped?
      - What is the status of my order?
      - How much did order A1002 cost?
      - Was my order cancelled?
      - Show the total of order A1003
      - Did the payment for my order go through?
      - Look up order A1001
      - Check on the order that I placed yesterday
      - 我的订单发货了吗
      - 查一下订单 A1002 多少钱
    counter_examples: ["Convert 20 dollars to euros", "Tell me a joke", "Is the blue kettle in stock?"]
    parameters:
      order_id: {type: string, required: true, example: A1001, description: The order number.}
    returns: {type: object, required: [state, total]}
    timeout_ms: 3000
    idempotent: true
  code: |
    from skillramp import SkillError

    ORDERS = {
        "A1001": {"state": "shipped", "total": 128.5, "payment": 128.5},
        "A1002": {"state": "paid", "total": 42.0},
        "A1003": {"state": "delivered", "total": 9.9},
        "A1004": {"state": "partly paid", "total": 60.0, "payment": 20.0},
    }


    def run(params):
        order = ORDERS.get(params["order_id"].upper())
        if order is None:
            raise SkillError("There is no such order. Ask the user to check the number.")
        return {"state": order["state"], "total": order["total"]}
  cases:
    - {name: a shipped order, kind: normal, params: {order_id: A1001}, expect: {data: {state: shipped}}}
    - {name: lower case, kind: boundary, params: {order_id: a1001}, expect: {data: {total: 128.5}}}
    - {name: unknown order, kind: error, params: {order_id: Z9}, expect: {error_code: BIZ_ERROR}}
  asked:
    - ["Has my order A1001 shipped yet?", {order_id: A1001}, {total: 128.5}]
    - ["What did order A1002 cost me?", {order_id: A1002}, {total: 42.0}]
    - ["订单 A1003 的状态", {order_id: A1003}, {state: delivered}]
    - ["Check the status of order A1002", {order_id: A1002}, {state: paid}]
    - ["The total of order A1003 please", {order_id: A1003}, {total: 9.9}]

track_parcel:
  domain: shop
  manifest:
    tier: L3
    owner: support
    description: Use when the user has a tracking number and asks where the parcel is now.
    not_for: Prices and payments; use query_order.
    keywords: [tracking number, parcel, 快递]
    tags: [delivery]
    examples:
      - Where is parcel SP100?
      - Track SP200 for me
      - Has the courier scanned my package?
      - When will my parcel arrive?
      - Is my package out for delivery?
      - Which depot has my parcel?
      - My tracking number is SP100
      - Is the shipment stuck in customs?
      - 我的快递到哪了
      - 包裹什么时候送到
    counter_examples: ["How much did order A1002 cost?", "Tell me a joke", "Convert 5 euros to yuan"]
    parameters:
      number: {type: string, required: true, example: SP100, description: The tracking number.}
    returns: {type: object, required: [place]}
    timeout_ms: 3000
    read_only: true
  code: |
    from skillramp import SkillError

    SCANS = {"SP100": "the Leeds depot", "SP200": "the delivery van", "SP300": "Dover, damaged"}


    def run(params):
        place = SCANS.get(params["number"].upper())
        if place is None:
            raise SkillError("The carrier does not know this number.")
        return {"place": place}
  cases:
    - {name: at a depot, kind: normal, params: {number: SP100}, expect: {data: {place: the Leeds depot}}}
    - {name: lower case, kind: boundary, params: {number: sp200}, expect: {data: {place: the delivery van}}}
    - {name: unknown number, kind: error, params: {number: X}, expect: {error_code: BIZ_ERROR}}
  asked:
    - ["Where is my parcel SP100?", {number: SP100}]
    - ["快递 SP200 到哪了", {number: SP200}]
    - ["What is the order status? It left as SP100", {number: SP100}]
    - ["Where is parcel SP300 now?", {number: SP300}]
    - ["Track parcel SP999", {number: SP999}]

convert_currency:
  domain: finance
  manifest:
    tier: L3
    owner: finance
    description: Use when the user wants an amount of money in another currency.
    not_for: What an order cost; use query_order.
    keywords: [currency, exchange, 汇率]
    tags: [money]
    examples:
      - Convert 20 dollars to euros
      - How many yuan is 100 dollars?
      - Exchange 50 euros into dollars
      - What is 9.99 USD in EUR?
      - Give me this amount in yuan
      - Turn 300 CNY into USD
      - I need that price in euros
      - How far do 200 dollars go in yuan?
      - 100 美元等于多少人民币
      - 把 50 欧元换成美元
    counter_examples: ["Has order A1001 shipped?", "Tell me a joke", "Is the blue kettle in stock?"]
    parameters:
      amount: {type: number, required: true, minimum: 0, example: 20, description: How much.}
      source: {type: string, enum: [USD, EUR, CNY], default: USD, description: Its currency.}
      target: {type: string, enum: [USD, EUR, CNY], required: true, description: The one wanted.}
    returns: {type: object, required: [amount]}
    timeout_ms: 1000
    idempotent: true
  code: |
    PER_DOLLAR = {"USD": 1.0, "EUR": 0.9, "CNY": 7.2}


    def run(params):
        rate = PER_DOLLAR[params["target"]] / PER_DOLLAR[params["source"]]
        return {"amount": round(params["amount"] * rate, 2)}
  cases:
    - {name: to euros, kind: normal, params: {amount: 20, target: EUR}, expect: {data: {amount: 18.0}}}
    - {name: nothing, kind: boundary, params: {amount: 0, target: CNY}, expect: {data: {amount: 0}}}
    - {name: unknown currency, kind: error, params: {amount: 1, target: XXX}, expect: {error_code: INVALID_INPUT}}
  asked:
    - ["Convert 35 dollars to euros", {amount: "35", target: eur}]
    - ["80 欧元是多少人民币", {amount: 80, source: EUR, target: CNY}]
    - ["What is 12 dollars in yuan?", {amount: 12, target: CNY}]

lookup_rate:
  domain: finance
  manifest:
    tier: L3
    owner: finance
    status: deprecated
    replaced_by: convert_currency
    description: Use when the user asks for the daily fixing of the euro against the dollar.
    keywords: [fixing, daily rate]
    tags: [money]
    not_for: Any amount of money; use convert_currency.
    examples:
      - What is today's fixing?
      - Show the daily rate
      - Has the fixing been published?
      - Where did the fixing come in?
      - Read me the noon fixing
      - Is the fixing up or down?
      - Quote the official daily rate
      - Which daily rate does accounting book?
      - 今天的中间价
      - 中间价公布了吗
    counter_examples: ["Convert 20 dollars to euros", "Tell me a joke", "Where is parcel SP100?"]
    returns: {type: object, required: [rate]}
    timeout_ms: 1000
    idempotent: true
  code: |
    def run(params):
        return {"rate": 0.9}
  cases:
    - {name: today, kind: normal, params: {}, expect: {data: {rate: 0.9}}}
  changes: {"1.0.0": "Deprecated, because it knows only one pair of currencies."}
  asked:
    - ["Show me today's fixing", {}]

check_stock:
  domain: shop
  manifest:
    tier: L2
    owner: commerce
    teams: [support]
    description: Use when the user asks whether a product is in stock, or how many are left.
    keywords: [in stock, inventory, 库存]
    examples: ["Is the blue kettle in stock?", "How many lamps are left?", "这个水壶还有库存吗"]
    parameters:
      product: {type: string, required: true, example: kettle, description: The product's name.}
    idempotent: true
  code: |
    from skillramp import SkillError

    SHELVES = {"kettle": 14, "lamp": 0}


    def run(params):
        if params["product"] not in SHELVES:
            raise SkillError("The second warehouse did not answer.", "WAREHOUSE_DOWN")
        return {"left": SHELVES[params["product"]]}
  cases:
    - {name: on the shelf, kind: normal, params: {product: kettle}, expect: {data: {left: 14}}}
    - {name: sold out, kind: boundary, params: {product: lamp}, expect: {data: {left: 0}}}
    - {name: elsewhere, kind: error, params: {product: sofa}, expect: {error_code: WAREHOUSE_DOWN}}
  asked:
    - ["Is the kettle in stock?", {product: kettle}]
    - ["Do you have lamps in stock?", {product: lamp}]
    - ["水壶的库存", {product: kettle}]
    - ["Is that sofa in stock?", {product: sofa}]

draft_apology:
  domain: support
  manifest:
    tier: L2
    owner: support
    description: Use when a customer has complained, and the user wants an apology to send.
    keywords: [apology, complaint, 道歉]
    examples: ["Write an apology for the delay", "Answer this complaint politely", "帮我写一封道歉信"]
    parameters:
      name: {type: string, required: true, example: Sam, description: Whom to address.}
    idempotent: true
  code: |
    def run(params):
        return {"text": f"Dear {params['name']}, we are sorry, and are putting it right."}
  cases:
    - {name: by name, kind: normal, params: {name: Sam}, expect: {status: success}}
  asked: []

count_words:
  domain: text
  manifest:
    tier: L1
    owner: support
    description: Use when the user asks how many words a text has.
    parameters:
      text: {type: string, required: true, example: one two, description: The text.}
    idempotent: true
  code: |
    def run(params):
        return {"words": len(params["text"].split())}
  cases:
    - {name: two words, kind: normal, params: {text: one two}, expect: {data: {words: 2}}}
  asked: []

write-notes:
  domain: text
  manifest:
    type: instructions
    tier: L2
    owner: commerce
    keywords: [release notes, changelog, 发布说明]
    examples: ["Write the release notes", "Turn these commits into a changelog", "帮我写发布说明"]
  code: |
    ---
    name: write-notes
    description: Use when the user has a list of merged changes and wants release notes.
    ---

    Write one sentence for each change, under these headings:

    ## Breaking
    ## New
    ## Fixed
  cases: []
  asked: []
