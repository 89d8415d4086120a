"""`analyze`: its findings, the advice in words, and the HTML report."""
