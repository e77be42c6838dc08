prompt: >-
  parse() crashes on a stock file with an empty line. It should pass over such lines.
grader: python3 -m unittest discover -s tests
solution: solution.diff
