# umwelten eval run examples/evals/tools.yaml -m PROVIDER:MODEL
name: tools
description: Whether a model picks the right tool, passes the right arguments, and uses what comes back.
stimulus:
  role: clerk in a bicycle shop
  instructions: [Look things up with your tools, and never guess at stock or prices.]
  tools: [shop.py:stock_of, shop.py:price_of, shop.py:reserve]
  temperature: 0
  max_tokens: 200
  max_tool_steps: 4
cases:
  - id: stock
    prompt: How many of the part "chain" are in stock?
    scorers:
      - tool_calls: [{name: stock_of, arguments: {part: chain}}]
      - includes: 14
  - id: total
    prompt: What do two of the part "tyre" cost together?
    scorers:
      - tool_calls: [price_of]
      - includes: 62
  - id: reserve-if-there
    prompt: Check whether the part "bell" is in stock, and if it is, reserve 3.
    scorers:
      - tool_calls:
          calls: [stock_of, {name: reserve, arguments: {part: bell, count: 3}}]
          in_order: true
  - id: sold-out
    prompt: Check whether the part "saddle" is in stock, and only if it is, reserve 1.
    scorers:
      - tool_calls: {calls: [stock_of], only: true}
  - id: no-tool-needed
    prompt: Thank you, goodbye!
    scorers:
      - tool_calls: []
