"""Cases with variables: after `/article/:id` comes `/article/:id/pdf`, also for an id never seen before.

`cutting` finds what varies in URLs, `templates` writes a pair of URLs as a case, `counter` counts the cases,
and `counts` stores them.
"""
