# umwelten eval run examples/evals/reasoning.yaml -m PROVIDER:MODEL
name: reasoning
description: Short problems with one numeric answer, most of which tempt a quick wrong one.
stimulus:
  instructions:
    - Work the problem out in a few sentences.
    - End with a line that has only the number.
  temperature: 0
  max_tokens: 400
scorers: [number]
cases: reasoning.csv
