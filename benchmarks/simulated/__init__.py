"""A made-up site, its visitors and their Chromium, with no browser and no server."""
