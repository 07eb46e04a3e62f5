"""The report as one page that needs nothing but itself."""

import base64
import hashlib
from importlib.resources import files

import jinja2
from markupsafe import Markup

from postmortem.report import excerpts, pod_map, stack_views, wording
from postmortem.report.context import ReportContext
from postmortem.report.graph_layout import draw
from postmortem.report.graph_words import links_in_words
from postmortem.report.lookup import lookup_data
from postmortem.report.memory_chart import memory_chart
from postmortem.wording import english

_MOST_DIRECTORY_CHARACTERS = 400_000


def render(context: ReportContext) -> str:
    diagnosis = context.diagnosis
    hosts = pod_map.hosts_of(context)
    script = _asset("search.js") + _asset("lookup.js")
    pod = pod_map.pod_map(context, hosts) if context.processes else None
    nodes, edges = diagnosis.nodes, diagnosis.edges
    return (
        _templates()
        .get_template("report.html.j2")
        .render(
            context=context,
            diagnosis=diagnosis,
            verdict=diagnosis.verdict,
            code=excerpts.code_around(diagnosis, 4),
            pod=pod,
            lookup=lookup_data(context, pod.field.places if pod.field else {}) if pod else None,
            directory=_directory(context, hosts),
            graph=draw(nodes, edges) if nodes and edges else None,
            narrow_graph=draw(nodes, edges, downwards=True) if nodes and edges else None,
            links=links_in_words(nodes, edges),
            comparisons=stack_views.comparisons(context),
            trees=stack_views.trees(context),
            chart=memory_chart(context),
            facts=excerpts.environment_facts(diagnosis),
            gaps=excerpts.folded_gaps(diagnosis),
            style=Markup(_asset("report.css")),
            script=Markup(script),
            script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        )
    )


def _asset(name: str) -> str:
    return files("postmortem.templates").joinpath(name).read_text("utf-8")


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        english=english, wording=wording, excerpts=excerpts, pod_map=pod_map, last_calls=stack_views.last_calls
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(clip=wording.clip, number="{:,}".format, sentence=english.sentence)
    return environment


def _directory(context: ReportContext, hosts: list[pod_map.HostTile]) -> list[str]:
    """Which ranks each host has, for as many hosts as the page has room for."""
    lines, characters = [], 0
    for host in hosts:
        lines.append(f"{host.name or 'host unknown'}  {context.name(host.ranks)}")
        characters += len(lines[-1])
        if characters > _MOST_DIRECTORY_CHARACTERS:
            return [*lines, f"and {len(hosts) - len(lines):,} more hosts, which --format json lists"]
    return lines
