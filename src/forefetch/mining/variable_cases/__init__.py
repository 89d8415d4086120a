"""Cases with variables: after `/article/:id` comes `/article/:id/pdf`, also for an id never seen before.

`variables` finds what varies in URLs and `url_texts` keeps it, `templates` writes a pair of URLs as a case,
`counter` counts cases into a `table`, `counts` is their part of the model, and `proposals` applies them.
"""
