"""Cases with variables: after `/article/:id` comes `/article/:id/pdf`, also for an id never seen before.

`variables` finds what varies in URLs and `url_texts` keeps it, `templates` writes a pair of URLs as a case,
`counter` counts the cases, and `counts` stores and applies them.
"""
