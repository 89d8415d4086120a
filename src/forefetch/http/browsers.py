"""What a browser's request says about how it follows Speculation Rules."""

TOUCH_AGENT = "Mobi|Android|iPad"  # a phone or tablet, which has no pointer
# Chromium takes a rule with a tag from version 136 on. On iOS, no browser is Chromium or says so.
FOLLOWING_AGENT = "Chrome/(?:13[6-9]|1[4-9][0-9]|[2-9][0-9][0-9])[.]"
FOLLOWED_SINCE = 1_745_900_000  # its release, in April 2025

# Earliest first. A prefetch names the rules that take its link in Sec-Speculation-Tags, as TAG + tier.
TIERS = ("immediate", "eager", "moderate", "press")
TAG = "forefetch-"
TAGS_FIELD = b"sec-speculation-tags"
# With the tier, the Server-Timing of the answer to a prefetch. The page has no other way to know its tier.
TIER_TIMING = "forefetch;desc="
# The answer to an early prefetch by one who has signed in. Some CDNs keep a 503, and show it to others.
REFUSED = 429
