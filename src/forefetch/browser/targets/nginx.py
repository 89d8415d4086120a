"""Includes for nginx. Each export has variables of its own, so that one nginx can serve several sites.

A block with any add_header line inherits none. Ours therefore stand in the http block, where they hide no
other, and the server block only switches them on. No variable's name is longer than 14 characters, or only
one would fit a bucket of nginx's hash, and it would warn of that on a server with a few sites.
"""

from collections.abc import Iterable

from forefetch.browser import exchanges, published
from forefetch.browser.rules import documents
from forefetch.browser.rules.plan import RulePlan
from forefetch.browser.targets import target
from forefetch.browser.targets.target import Bundle, Place, Target
from forefetch.traffic.encoding.keys import stable_key

_LOG = """\
{notice} Include it in the http block, once for all sites.

log_format forefetch '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
                     '"$http_referer" "$http_user_agent" purpose="$http_sec_purpose" rt=$request_time '
                     'cache=$upstream_cache_status type="$sent_http_content_type" '
                     'xff="$http_x_forwarded_for" host=$host '
                     'speculation_tags="$http_sec_speculation_tags"';
"""

_HTTP = """\
{notice} Include it at the end of the http block.

include "{folder}/forefetch-headers.conf";

map "" {site}_on {{
    default "";
}}
map $request_uri {site}_url {{
    "~*{untracked}" $1;
    default $request_uri;
}}
# A 304 has no type, and needs the header to bring the browser's copy up to date.
map "{site}_on $status $sent_http_content_type" {site}_page {{
    "~*^on (?:304|... text/html|... application/xhtml)" {site}_url;
    default "";
}}
map "$upstream_http_no_vary_search {site}_page" {site}_same {{
    "~^ /" '{no_vary_search}';
    default "";
}}
map {site}_on {site}_line {{
    on "$sent_http_location $http_sec_fetch_mode $request $http_referer";
    default "";
}}
{drop}
{marker}
map "{site}_on $http_sec_speculation_tags" {site}_tier {{
{tiers}    default "";
}}

# Only signed-out visitors fetch early.
map $http_cookie {site}_jar {{
    "" "";
    "~{member_cookies}" personal;
    "~{guest_cookies}" "";
    default personal;
}}
map "{site}_jar{credentials}" {site}_own {{
    "" "";
    default no-store;
}}
map "{site}_own $uri $http_user_agent" {site}_file {{
    "~^no-store {hover_path} " {personal_path};
    "~^no-store" {empty_path};
    "~^ {rules_folder}([0-9a-z]+[.]json) .*(?:{touch_agent})" {touch_prefix}$1;
    default $uri;
}}

# A pattern that matches clears the $1 of a server_name. So these two match no request that the site answers.
map "{site}_on $http_sec_speculation_tags\\n{credentials}\\n$http_cookie" {site}_deny {{
    '~{tagged}.' no-store;
    '~{tagged}\\n.*(?m){member_cookies}' no-store;
    '~{tagged}\\n(?=.)(?!.*(?m:{guest_cookies}))' no-store;
    default "";
}}
map $uri {site}_ours {{
    volatile;
    "~^{own_path}\\z" 1;
    default "";
}}

# Patterns, because plain keys ignore case and may not be longer than map_hash_bucket_size.
{rules}
{links}
"""

_SERVER = """\
{notice} Include it at the top of the server block.

set {site}_on on;
if ({site}_deny) {{
    return {refused};
}}
# The server block's own rewrites would run before any location is chosen.
if ({site}_ours) {{
    break;
}}

location ^~ {rules_folder} {{
    root "{folder}";
    types {{ }}
    default_type {rules_type};
    try_files {site}_file {empty_path} =404;
    expires off;
    gzip on;
    gzip_types {rules_type};
    gzip_proxied any;
    gzip_vary off;
    add_header Cache-Control "{rules_cache_control}";
    add_header Vary "{rules_vary}, Accept-Encoding";
    add_header Last-Modified "";
}}
location = {beacon_script} {{
    root "{folder}";
    expires off;
    add_header Cache-Control "{script_cache_control}";
}}
location = {used_path} {{
    expires off;
    add_header Cache-Control no-store;
    return 204;
}}
location = {timing_path} {{
    expires off;
    add_header Cache-Control no-store;
    return 204;
}}
"""

_HEADERS = """\
{notice} Include it beside your own add_header lines.

add_header Speculation-Rules {site}_rules;
add_header Link {site}_links;
add_header No-Vary-Search {site}_same;
add_header Clear-Site-Data {site}_drop always;
add_header {cleared} {site}_drop always;
add_header Set-Cookie {site}_mark;
add_header Server-Timing {site}_tier;
add_header Cache-Control {site}_deny always;
"""

_CLEARED = "Forefetch-Cleared"  # goes with Clear-Site-Data, which browsers hide from scripts
_BEACON_STEP = (
    f"{target.WHY_BEACON}. It also drops prefetches after a write to a "
    f'location that lacks our headers:\n<script src="{published.BEACON_SCRIPT}" async></script>'
)


def _bundle(plan: RulePlan, place: Place) -> Bundle:
    rules = documents.publish(plan)
    values = target.config_values(rules, place)
    folder = values["folder"]
    site = f"$ff{stable_key(folder) % 2**24:06x}"
    values |= {
        "site": site,
        "cleared": _CLEARED,
        "tagged": rf"^on .*{published.EARLY_TAG}.*\n",
        "credentials": "".join(
            f"$http_{name.lower().replace('-', '_')}" for name in target.CREDENTIAL_HEADERS
        ),
        "rules": _map(site, "page", "rules", target.by_regex(rules.pages).items(), rules.default),
        "links": _map(site, "page", "links", target.by_regex(documents.link_headers(plan)).items()),
        "drop": _map(site, "line", "drop", exchanges.DROP_PREFETCHES, operator="~*"),
        "tiers": _entries(exchanges.TIER_ECHO, "~^on "),
        "marker": _map(site, "line", "mark", exchanges.marking(plan.members), operator="~*"),
    }
    parts = {"log": _LOG, "http": _HTTP, "server": _SERVER, "headers": _HEADERS}
    includes = {f"forefetch-{name}.conf": text.format_map(values) for name, text in parts.items()}
    steps = [
        "In the http block, before the servers, and only once for all sites:\n"
        f'include "{folder}/forefetch-log.conf";',
        "At the end of the http block, since nginx takes no map_hash_bucket_size after a map:\n"
        f'include "{folder}/forefetch-http.conf";',
        "At the top of the site's server block, with the path of your log, in place of its access_log line:\n"
        f'include "{folder}/forefetch-server.conf";\naccess_log /var/log/nginx/access.log forefetch;',
        "A block with add_header lines inherits none. If the server block has any, or a location that "
        "serves pages, fills the basket or signs people in (nginx -T lists them all), "
        f'put beside them:\ninclude "{folder}/forefetch-headers.conf";',
        "Reload:\nnginx -t && nginx -s reload",
        target.beacon_step(plan) if plan.options.control else _BEACON_STEP,
        target.CHECK_STEP,
    ]
    served = target.served_files(rules)
    served[published.BEACON_SCRIPT.lstrip("/")] += documents.script(
        "writes.js", DROPS=exchanges.DROP_PREFETCHES, CLEARED=_CLEARED
    )
    return Bundle(served | includes, steps)


def _map(
    site: str,
    source: str,
    name: str,
    table: Iterable[tuple[str, str]],
    default: str = "",
    operator: str = "~",
) -> str:
    entries = _entries(table, operator)
    return f'map {site}_{source} {site}_{name} {{\n    "" "";\n{entries}    default \'{default}\';\n}}'


def _entries(table: Iterable[tuple[str, str]], operator: str) -> str:
    return "".join(f"    \"{operator}{regex}\" '{value}';\n" for regex, value in table)


TARGET = Target(_bundle)
