"""Turns the rule ids in a finished page into links, in prose, code and output alike."""

import re
from collections.abc import Iterable

#: Markup, and the elements whose text must not gain a link.
_LEFT_ALONE = r"<(?P<tag>a|h[1-6]|script|style|svg|summary|textarea)\b.*?</(?P=tag)>|<[^>]*>"


def linked(html: str, rules: Iterable[str], page: str) -> str:
    """``html``, with each of these ids as a link to its rule on ``page``.

    An id of one word, such as "core", is also an ordinary word and an argument's name. Only the
    ``rule`` role links it, or the text of that role in printed code.
    """
    ids = "|".join(rules)
    # Not as part of an option, a path, a file's name or a command.
    alone = rf"(?<![\w/.#-])(?<!dbscan-spec )(?=\w+-)(?:{ids})(?![\w/-]|\.\w)"
    cited = rf"(?<=:rule:`)(?:{ids})(?=`)"

    def link(match: re.Match[str]) -> str:
        rule = match["rule"]
        return f'<a class="rule" href="{page}#{rule}">{rule}</a>' if rule else match[0]

    return re.sub(rf"{_LEFT_ALONE}|(?P<rule>{alone}|{cited})", link, html, flags=re.DOTALL)
