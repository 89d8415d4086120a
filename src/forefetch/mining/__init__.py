"""Counting what follows what in a log: sequences, cases with variables, trends and clicks."""
