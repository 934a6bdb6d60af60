"""The public feeds. They ignore tokens, because their clients pass URLs to third parties."""

from flask import Response, request

from skillramp.catalog import feeds
from skillramp.catalog.api.routes import EncodedJson, route
from skillramp.catalog.auth.access import RequestContext
from skillramp.core.errors import NotFound
from skillramp.core.skill.agent_skill import AgentSkill

ZIP = "application/zip"


@route("GET", f"/{feeds.SKILLS_PATH}/index.json", "readers", response=feeds.SkillFeed)
def skill_feed(context: RequestContext) -> Response:
    """Returns the Agent Skills index: the active version of each L3 skill."""
    return EncodedJson.of(feeds.skill_feed(_entries(context))).response()


@route("GET", f"/{feeds.SKILLS_PATH}/<name>/<version>.zip", "readers", response=ZIP)
def feed_archive(context: RequestContext, name: str, version: str) -> Response:
    """Downloads a skill of that index, as an Agent Skills folder."""
    return _download(_folder(context, name, version))


@route(
    "GET", f"/{feeds.PLUGINS_PATH}/marketplace.json", "readers", response=feeds.PluginMarketplace
)
def marketplace(context: RequestContext) -> Response:
    """Returns a Claude Code marketplace, with a plugin for each L3 skill.

    Its URLs use the request's host and HTTPS, the only scheme that Claude Code accepts.
    """
    base_url = f"https://{request.host}{request.script_root}"
    found = feeds.marketplace(context.view.settings.title, _entries(context), base_url)
    return EncodedJson.of(found).response()


@route("GET", f"/{feeds.PLUGINS_PATH}/<name>/<version>.zip", "readers", response=ZIP)
def plugin_archive(context: RequestContext, name: str, version: str) -> Response:
    """Downloads a plugin of that marketplace."""
    return _download(feeds.as_plugin(_folder(context, name, version), version))


def _entries(context: RequestContext) -> list[feeds.FeedEntry]:
    skills = feeds.public(context.view).values()
    return [feeds.entry_of(context.node.store, context.view, skill) for skill in skills]


def _folder(context: RequestContext, name: str, version: str) -> AgentSkill:
    skill = feeds.public(context.view).get(name)
    if skill is None or skill.active_version != version:
        raise NotFound(f"the feeds do not hold {name[:100]!r} at version {version[:100]!r}")
    return feeds.folder_of(context.node.store, context.view, skill)


def _download(folder: AgentSkill) -> Response:
    response = Response(feeds.zipped(folder), mimetype=ZIP, headers={"Cache-Control": "no-cache"})
    response.add_etag()
    response.make_conditional(request)
    return response
