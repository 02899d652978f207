"""How each engine makes its model and reports its speed, with a file for each."""
