# umwelten eval run examples/evals/coding.yaml -m PROVIDER:MODEL    It needs Docker.
name: coding
description: Small Python functions, run against tests in a container.
stimulus:
  instructions: [Reply with one block of Python that uses only the standard library.]
  temperature: 0
  max_tokens: 600
cases:
  - id: initials
    prompt: Write initials(name), which gives the first letter of each word as a capital with a full stop after it.
    scorers:
      - code: |
          assert initials("ada king") == "A.K."
          assert initials("  grace   brewster  murray ") == "G.B.M."
          assert initials("") == ""
  - id: minutes
    prompt: Write minutes(text), which turns a duration such as "2h15m", "3h" or "40m" into a number of minutes.
    scorers:
      - code: |
          assert [minutes(each) for each in ("2h15m", "3h", "40m", "10h5m")] == [135, 180, 40, 605]
  - id: page-ranges
    prompt: >-
      Write ranges(pages), which turns a list of page numbers, in any order and perhaps with repeats, into a text
      such as "1-3,7,9-10".
    scorers:
      - code: |
          assert ranges([9, 1, 2, 7, 3, 10, 2]) == "1-3,7,9-10"
          assert ranges([4]) == "4"
          assert ranges([]) == ""
  - id: split-bill
    prompt: >-
      Write split(cents, people), which gives a list of whole shares that add up to cents and differ by at most 1,
      the larger shares first.
    max_score: 2
    scorers:
      - code: |
          assert split(100, 3) == [34, 33, 33]
          assert split(2, 4) == [1, 1, 0, 0]
          assert split(9, 3) == [3, 3, 3]
  - id: mend
    turns:
      - Write median(numbers) for a list with an odd number of items.
      - Now make it right for an even number too, without changing the list. Give the whole function.
    scorers:
      - code: |
          given = [9, 1, 4, 2]
          assert median(given) == 3 and given == [9, 1, 4, 2]
          assert median([5, 1, 3]) == 3
