prompt: >-
  take() lets a count go below zero, and the item then never shows on the shopping list. The count should stop at zero.
grader: python3 -m unittest discover -s tests
solution: solution.diff
