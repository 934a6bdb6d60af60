"""The site's pages. Each module declares some with `@page`."""
