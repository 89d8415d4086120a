"""An include for Apache 2.4, which needs mod_alias, mod_headers and mod_setenvif, and can use mod_deflate."""

from forefetch.browser import exchanges
from forefetch.browser.rules import documents
from forefetch.browser.rules.plan import RulePlan
from forefetch.browser.targets import target
from forefetch.browser.targets.target import Bundle, Place, Target

_INCLUDE = r"""{notice} Include it in the virtual host.

LogFormat "%h %l %u %t \"%r\" %>s %b \"%{{Referer}}i\" \"%{{User-Agent}}i\" purpose=\"%{{Sec-Purpose}}i\" \
duration_us=%D type=\"%{{Content-Type}}o\" xff=\"%{{X-Forwarded-For}}i\" \
speculation_tags=\"%{{Sec-Speculation-Tags}}i\"" forefetch

# Our paths are kept from the site's proxying and rewriting. SetEnvIf sees a path before .. is resolved.
SetEnvIf Request_URI "^{own_path}$" no-proxy
<IfModule rewrite_module>
    RewriteRule "^{own_path}$" - [L]
</IfModule>

# Only signed-out visitors fetch early.
SetEnvIf Request_URI ^ FOREFETCH_PERSONAL
SetEnvIf Cookie "{guest_cookies}" !FOREFETCH_PERSONAL
SetEnvIf Cookie "{member_cookies}" FOREFETCH_PERSONAL
SetEnvIf "^(?:{credentials})$" . FOREFETCH_PERSONAL
<If "-n reqenv('FOREFETCH_PERSONAL') && req_novary('Sec-Speculation-Tags') =~ /{early_tag}/">
    Redirect {refused}
    Header always set Cache-Control no-store
</If>

SetEnvIf Request_URI "^{rules_folder}([0-9a-z-]+[.]json)$" FOREFETCH_FILE=$0 FOREFETCH_NAME=$1
SetEnvIfExpr "req_novary('User-Agent') =~ /{touch_agent}/ && reqenv('FOREFETCH_NAME') =~ /(.+)/" \
FOREFETCH_FILE={touch_prefix}$1
SetEnvIfExpr "-n reqenv('FOREFETCH_FILE') && (-n reqenv('FOREFETCH_PERSONAL') || \
! -f '{folder_in_expr}%{{reqenv:FOREFETCH_FILE}}')" FOREFETCH_FILE={empty_path}
SetEnvIfExpr "-n reqenv('FOREFETCH_PERSONAL') && %{{REQUEST_URI}} == '{hover_path}'" \
FOREFETCH_FILE={personal_path}
<LocationMatch "^{rule_file}$">
    Alias "{folder_in_expr}%{{reqenv:FOREFETCH_FILE}}"
</LocationMatch>
Alias "{beacon_script}" "{folder}{beacon_script}"
<Directory "{folder}{site_folder}">
    Require all granted
    # Whoever may have the script may have the rules: a ban on JSON files is lifted, but not one on all files.
    <Files "*.json">
        Require expr "-F '{folder_in_expr}{beacon_script}'"
    </Files>
</Directory>
Redirect 204 "{used_path}"
Redirect 204 "{timing_path}"

# An If has the last word over the site's Location sections. It leaves their passwords in force.
<If "%{{REQUEST_URI}} =~ m#^{own_path}$#">
    SetHandler default-handler
    <IfModule expires_module>
        ExpiresActive Off
    </IfModule>
    Header unset Cache-Control
    Header always set Cache-Control no-store
</If>
# Only once the file is found, so that the virtual host's rewrites above this include have had their say.
<If "%{{REQUEST_URI}} =~ m#^{own_path}$# && -f '%{{REQUEST_FILENAME}}'">
    <IfModule rewrite_module>
        RewriteEngine Off
    </IfModule>
</If>
<If "%{{REQUEST_URI}} == '{beacon_script}'">
    Header always set Cache-Control "{script_cache_control}"
</If>
<If "%{{REQUEST_URI}} =~ m#^{rule_file}$#">
    ForceType {rules_type}
    Header always set Cache-Control "{rules_cache_control}"
    Header merge Vary "{rules_vary}"
    Header unset Last-Modified
    <IfModule deflate_module>
        SetOutputFilter DEFLATE
        # mod_deflate adds this to the ETag, and then never answers 304.
        RequestHeader edit* If-None-Match -gzip ""
    </IfModule>
</If>

{exchanges}
Header setifempty No-Vary-Search '{no_vary_search}' "expr={is_page}"

# The request line is the one place where Apache keeps the target as it was sent.
SetEnvIfExpr "%{{THE_REQUEST}} =~ m#^GET ([^ ]+)|^HEAD ([^ ]+)#" FOREFETCH_PAGE=$1$2
SetEnvIfNoCase FOREFETCH_PAGE "{untracked}" FOREFETCH_PAGE=$1

{headers}
"""
# A 304 has no type, and needs the header to bring the browser's copy up to date.
_IS_PAGE = "(%{REQUEST_STATUS} == 304 || %{CONTENT_TYPE} =~ m#^(text/html|application/xhtml)#)"
_EXCHANGE = "'%{resp:Location} %{req_novary:Sec-Fetch-Mode} %{THE_REQUEST} %{req_novary:Referer}'"


def _bundle(plan: RulePlan, place: Place) -> Bundle:
    rules = documents.publish(plan)
    values = target.config_values(rules, place)
    folder = values["folder"]
    lines = [_header("set Speculation-Rules", rules.default)] if rules.default else []
    for action, headers in (
        ("set Speculation-Rules", target.by_regex(rules.pages)),
        ("add Link", target.by_regex(documents.link_headers(plan))),
    ):
        # Here the last match counts.
        lines += [_header(action, value, regex) for regex, value in reversed(headers.items())]
    include = _INCLUDE.format(
        **values,
        credentials="|".join(target.CREDENTIAL_HEADERS),
        folder_in_expr=folder.replace("'", r"\047"),
        is_page=_IS_PAGE,
        headers="\n".join(lines),
        exchanges="\n".join(
            _first_match("Clear-Site-Data", exchanges.DROP_PREFETCHES)
            + _first_match("Set-Cookie", exchanges.marking(plan.members), "%{REQUEST_STATUS} -lt 400")
            + _first_match("Server-Timing", exchanges.TIER_ECHO, line="req_novary('Sec-Speculation-Tags')")
        ),
    )
    steps = [
        "Enable the modules:\na2enmod alias deflate headers setenvif",
        "At the top of the virtual host, with the path of your log, in place of its CustomLog line:\n"
        f'Include "{folder}/forefetch.conf"\nCustomLog /var/log/apache2/access.log forefetch',
        "Reload:\napachectl configtest && apachectl graceful",
        *target.last_steps(plan),
    ]
    return Bundle(target.served_files(rules) | {"forefetch.conf": include}, steps)


def _header(action: str, value: str, regex: str | None = None) -> str:
    condition = _IS_PAGE + (f" && reqenv('FOREFETCH_PAGE') =~ m#{regex}#" if regex else "")
    return f"Header {action} '{value.replace('%', '%%')}' \"expr={condition}\""


def _first_match(field: str, table: exchanges.Table, *conditions: str, line: str = _EXCHANGE) -> list[str]:
    """A line for each value of the table, which holds only if no earlier pattern matches."""
    lines: list[str] = []
    earlier: list[str] = []
    for regex, value in table:
        tests = " && ".join([*conditions, f"{line} =~ m#{regex}#i", *earlier])
        lines += [f"Header always add {field} '{value}' \"expr={tests}\""] * bool(value)
        earlier.append(f"{line} !~ m#{regex}#i")
    return lines


TARGET = Target(_bundle)
