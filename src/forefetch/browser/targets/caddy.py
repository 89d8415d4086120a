"""A file to import into a Caddyfile's site block. Caddy's log marks prefetches as it is."""

from forefetch.browser import exchanges, published
from forefetch.browser.rules import documents
from forefetch.browser.rules.plan import RulePlan
from forefetch.browser.targets import target
from forefetch.browser.targets.target import Bundle, Place, Target

_IMPORT = """\
{notice} Import it in the site block.

map {{http.request.orig_uri}} {{forefetch_page}} {{
	`~(?i){untracked}.*` "${{1}}"
	`~(.*)` "${{1}}"
}}
{headers}
@forefetch_navigation header Accept *text/html*
header @forefetch_navigation ?No-Vary-Search `{no_vary_search}`
{exchanges}
# Only signed-out visitors fetch early.
map {{http.request.header.Cookie}} {{forefetch_cookies}} {{
	`~{member_cookies}` member
	`~{guest_cookies}` guest
	`~.*` member
}}
map "{{forefetch_cookies}}{credentials} {{http.request.header.User-Agent}}" {{forefetch_visitor}} {{
	`~^guest .*(?:{touch_agent})` touch
	`~^guest ` pointer
	`~.*` member
}}
map "{{forefetch_visitor}} {{http.request.orig_uri.path}}" {{forefetch_file}} {{
	`~^member {hover_path}$` {personal_path}
	`~^member` {empty_path}
	`~^touch {rules_folder}(.*)` "{touch_prefix}${{1}}"
	`~^pointer (.*)` "${{1}}"
}}
@forefetch_refused {{
	vars {{forefetch_visitor}} member
	header_regexp Sec-Speculation-Tags `{early_tag}`
}}
# The site's handle blocks for its own paths would come first, so the request leaves those paths.
rewrite @forefetch_refused /.forefetch/refused
handle @forefetch_refused {{
	respond {refused}
}}

# By the path as it came, since the site's try_files or rewrite runs first.
@forefetch_rule_file vars_regexp {{http.request.orig_uri.path}} ^{rule_file}$
handle @forefetch_rule_file {{
	root * "{folder}"
	route {{
		try_files {{forefetch_file}} {empty_path}
		header Content-Type {rules_type}
		header +Vary "{rules_vary}"
		header -Last-Modified
		encode {{
			gzip
			match {{
				header Content-Type {rules_type}
			}}
		}}
		file_server
	}}
}}
@forefetch_script vars {{http.request.orig_uri.path}} {beacon_script}
handle @forefetch_script {{
	root * "{folder}"
	route {{
		rewrite * {beacon_script}
		file_server
	}}
}}
@forefetch_beacon vars {{http.request.orig_uri.path}} {used_path} {timing_path}
handle @forefetch_beacon {{
	respond 204
}}
"""

_HEADER = """
map {{{source}}} {{forefetch_{name}}} {{
{entries}	`~.*` `{default}`
}}
@forefetch_{name} not vars {{forefetch_{name}}} none
header @forefetch_{name} {field} {{forefetch_{name}}}
"""

# Outside the handle blocks and deferred, it has the last word over the site's own header lines.
_LIFETIME = """header @forefetch_{} {{
	Cache-Control "{}"
	defer
}}
"""

# Caddy matches before the site answers. So it asks whether a redirect would add the field, and takes the
# value from the real answer, where it may be empty. An empty one gets another name, which is then deleted.
_AFTER = """
map "anywhere {request}" {{forefetch_may_{name}}} {{
{entries}}}
map "{{http.response.header.Location}} {request}" {{forefetch_{name}}} {{
{entries}}}
map {{forefetch_{value}}} {{forefetch_{name}_field}} {{
	`~.+` {field}
	`~.*` Forefetch-Unsent
}}
@forefetch_{name} not vars {{forefetch_may_{name}}} ""
header @forefetch_{name} {{
	+{{forefetch_{name}_field}} {{forefetch_{value}}}
	-Forefetch-Unsent
	defer
}}
"""
# Nor can it see the status. So a sign-out counts only if the site redirects, or deletes a cookie.
_CHECKED_MARKER = """
map "{http.response.header.Location}|{http.response.header.Set-Cookie}|{forefetch_marker}" {forefetch_mark} {
	`~(?i)^(?:[^|].*|.*(?:max-age=0|1970).*)[|]([^|]*)$` "${1}"
	`~.*Max-Age=0$` ""
	`~.*[|](.*)` "${1}"
}
"""
_REQUEST = (
    "{http.request.header.Sec-Fetch-Mode} {http.request.orig_method} {http.request.orig_uri} HTTP "
    "{http.request.header.Referer}"
)


def _bundle(plan: RulePlan, place: Place) -> Bundle:
    rules = documents.publish(plan)
    values = target.config_values(rules, place)
    headers = _header("rules", "Speculation-Rules", target.by_regex(rules.pages), rules.default)
    headers += _header("links", "+Link", target.by_regex(documents.link_headers(plan)), "")
    tags = "http.request.header.Sec-Speculation-Tags"
    headers += _header("tier", "+Server-Timing", dict(exchanges.TIER_ECHO), "", tags)
    steps = [
        "In the site block of the Caddyfile (the second line only if it has no log yet):\n"
        f'import "{values["folder"]}/forefetch.caddy"\nlog',
        "Reload, with the path of your Caddyfile:\ncaddy reload --config /etc/caddy/Caddyfile",
        *target.last_steps(plan),
    ]
    credentials = "".join(f"{{http.request.header.{name}}}" for name in target.CREDENTIAL_HEADERS)
    answers = _after("drop", "Clear-Site-Data", exchanges.DROP_PREFETCHES, "drop")
    if marking := exchanges.marking(plan.members):
        answers += _after("marker", "Set-Cookie", marking, "mark") + _CHECKED_MARKER
    text = _IMPORT.format(**values, headers=headers, credentials=credentials, exchanges=answers)
    lifetimes = {"rule_file": published.RULES_CACHE_CONTROL, "script": published.SCRIPT_CACHE_CONTROL}
    lifetimes |= {"beacon": "no-store", "refused": "no-store"}
    text += "".join(_LIFETIME.format(*each) for each in lifetimes.items())
    return Bundle(target.served_files(rules) | {"forefetch.caddy": text}, steps)


def _header(
    name: str, field: str, headers: dict[str, str], default: str, source: str = "forefetch_page"
) -> str:
    if not headers and not default:
        return ""
    entries = "".join(f"\t`~{regex}` `{value}`\n" for regex, value in headers.items())
    return _HEADER.format(name=name, field=field, entries=entries, default=default or "none", source=source)


def _after(name: str, field: str, table: exchanges.Table, value: str) -> str:
    entries = "".join(f"\t`~(?i){regex}` `{value}`\n" for regex, value in [*table, (".*", "")])
    return _AFTER.format(name=name, field=field, entries=entries, request=_REQUEST, value=value)


TARGET = Target(_bundle)
