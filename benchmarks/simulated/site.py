"""A made-up shop with a magazine: its pages, their links, and how long each takes."""

from dataclasses import dataclass

import numpy as np

MOST_LINKS = 60

_MENU = ["/", "/shop/", "/magazine/", "/offers/", "/about/", "/delivery/", "/contact/", "/cart/"]
_SYLLABLES = ["ba", "de", "fi", "ko", "lu", "ma", "ne", "pi", "ro", "su", "ta", "vo"]
# For each route: its pages, their median seconds, and its weight among the landings.
_ROUTES = {
    "/category/{word}/": (24, 0.55, 0.15),
    "/product/{number}/": (200, 0.35, 0.3),
    "/magazine/{word}/": (70, 0.2, 0.15),
}
_AT_HOME = 0.4


@dataclass(frozen=True)
class Site:
    """Each array has a row for each page. A link is a column, and the columns are in the page's order."""

    urls: list[str]
    seconds: np.ndarray  # the server's median
    landings: np.ndarray  # the share of visits that begin there
    links: np.ndarray  # the pages that it links to, and then -1
    chances: np.ndarray  # each link's share of the page's clicks


def made_up_site(seed: int) -> Site:
    """A page has the menu, and then a list that favours popular pages: 20 to 60 links in all.

    The list takes four clicks in five. Its nth link is clicked in proportion to 1/n^s, times a chance factor;
    s differs from page to page, so that some have one obvious next page and others have none.
    """
    draw = np.random.default_rng(seed)
    urls, seconds, landings = list(_MENU), [0.3] * len(_MENU), [_AT_HOME] + [0.0] * (len(_MENU) - 1)
    for route, (count, median, weight) in _ROUTES.items():
        words = ["-".join(map("".join, draw.choice(_SYLLABLES, (2, 3)))) for _ in range(count)]
        urls += [route.format(word=word, number=1000 + 7 * n) for n, word in enumerate(words)]
        ranks = 1 / np.arange(1, count + 1)
        seconds, landings = seconds + [median] * count, [*landings, *(weight * ranks / ranks.sum())]
    links, chances = np.full((len(urls), MOST_LINKS), -1), np.zeros((len(urls), MOST_LINKS))
    for page in range(len(urls)):
        menu = [other for other in range(len(_MENU)) if other != page]
        listable = np.sqrt(landings)
        listable[[0, page]] = 0
        size = draw.integers(20, MOST_LINKS + 1) - len(menu)
        listed = draw.choice(len(urls), size, replace=False, p=listable / listable.sum())
        in_menu = 1 / (1 + np.array(menu))
        in_list = draw.lognormal(0, 0.5, size) / np.arange(1, size + 1) ** draw.uniform(0.7, 2.4)
        links[page, : len(menu) + size] = [*menu, *listed]
        chances[page, : len(menu) + size] = [*0.2 * in_menu / in_menu.sum(), *0.8 * in_list / in_list.sum()]
    return Site(urls, seconds * draw.lognormal(0, 0.35, len(urls)), np.array(landings), links, chances)
