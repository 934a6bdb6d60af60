import re

from tests.catalog.site.shop import CHINESE, read, text
from tests.support.catalog import Catalog


def test_error_pages_are_in_the_readers_language_and_have_their_style(market, database):
    catalog = Catalog(market, database, rate_limit=2)
    catalog.publish()
    for path, status in (("/nowhere", 404), ("/sign-out", 405), ("/", 429)):
        page = read(catalog, path, status=status, headers=CHINESE)
        assert not re.search("[A-Za-z]{4}", text(page, "main")), path
        catalog.get(page.select_one("[rel=stylesheet]")["href"]).close()
    catalog.store.close()
