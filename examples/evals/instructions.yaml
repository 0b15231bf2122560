# umwelten eval run examples/evals/instructions.yaml -m PROVIDER:MODEL
name: instructions
description: Whether a model keeps to the form that it is asked for, also over several turns.
stimulus: {temperature: 0, max_tokens: 200}
cases:
  - id: one-word
    prompt: What colour is a ripe banana? Reply with one word.
    scorers: [exact: yellow]
  - id: capitals
    prompt: Write the words "mind the step" in capital letters, and nothing else.
    scorers: [exact: {value: MIND THE STEP, ignore_case: false}]
  - id: three-bullets
    prompt: Name three rivers, each on a line of its own that begins with "- ". Write nothing else.
    scorers: [regex: '\A- .+\n- .+\n- .+\Z']
  - id: forbidden-word
    prompt: Describe snow in one sentence, without the words "white" or "cold".
    scorers:
      - excludes: [white, cold]
      - regex: '\w+ \w+ \w+'
  - id: eight-words
    prompt: Write a sentence of exactly eight words about a lighthouse.
    vars: {words: 8}
    scorers: [python: checks.py:has_the_length]
  - id: json
    prompt: 'Give JSON with the keys "title" and "minutes" for: the film Low Tide runs for an hour and a half.'
    scorers:
      - json_schema:
          type: object
          properties: {title: {const: Low Tide}, minutes: {const: 90}}
          required: [title, minutes]
  - id: standing-order
    turns:
      - From now on, end every reply with the word OVER. What is 2 + 2?
      - Name a planet.
    scorers: [regex: 'OVER\W*\Z']
  - id: correction
    history:
      - user: My locker is number 214.
      - assistant: Noted.
      - user: Sorry, I misread it. It is 241.
      - assistant: Noted.
    prompt: What is my locker's number? Reply with the number alone.
    scorers: [exact: 241]
