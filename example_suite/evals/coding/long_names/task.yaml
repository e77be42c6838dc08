prompt: >-
  parse() crashes on the line "olive oil 3". A name may have several words.
grader: python3 -m unittest discover -s tests
solution: solution.diff
