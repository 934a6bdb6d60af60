"""The public feeds. A token adds nothing to them, since their clients pass addresses on."""

from flask import Response, request

from skillramp.catalog import feeds
from skillramp.catalog.api.routes import Prepared, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.errors import NotFound
from skillramp.package.agent_skill import AgentSkill

ZIP = "application/zip"


@route("GET", f"/{feeds.SKILLS_PATH}/index.json", "readers", answer=feeds.SkillFeed)
def skill_feed(context: RequestContext) -> Response:
    """The Agent Skills index: the active version of each L3 skill."""
    return Prepared.of(feeds.skill_feed(_entries(context))).response()


@route("GET", f"/{feeds.SKILLS_PATH}/<name>/<version>.zip", "readers", answer=ZIP)
def feed_archive(context: RequestContext, name: str, version: str) -> Response:
    """A skill of that index, as an Agent Skills folder."""
    return _download(_folder(context, name, version))


@route("GET", f"/{feeds.PLUGINS_PATH}/marketplace.json", "readers", answer=feeds.Marketplace)
def marketplace(context: RequestContext) -> Response:
    """A Claude Code marketplace, with a plugin for each L3 skill.

    Its addresses are HTTPS, the only kind that Claude Code takes, on the request's own host.
    """
    base_url = f"https://{request.host}{request.script_root}"
    found = feeds.marketplace(context.view.settings.title, _entries(context), base_url)
    return Prepared.of(found).response()


@route("GET", f"/{feeds.PLUGINS_PATH}/<name>/<version>.zip", "readers", answer=ZIP)
def plugin_archive(context: RequestContext, name: str, version: str) -> Response:
    """A plugin of that marketplace."""
    return _download(feeds.as_plugin(_folder(context, name, version), version))


def _entries(context: RequestContext) -> list[feeds.FeedEntry]:
    return [
        feeds.entry_of(context.node.store, skill) for skill in feeds.public(context.view).values()
    ]


def _folder(context: RequestContext, name: str, version: str) -> AgentSkill:
    skill = feeds.public(context.view).get(name)
    if skill is None or skill.active_version != version:
        raise NotFound(f"the feeds do not hold {name[:100]!r} at version {version[:100]!r}")
    return feeds.folder_of(context.node.store, skill)


def _download(folder: AgentSkill) -> Response:
    response = Response(feeds.zipped(folder), mimetype=ZIP, headers={"Cache-Control": "no-cache"})
    response.add_etag()
    response.make_conditional(request)
    return response
