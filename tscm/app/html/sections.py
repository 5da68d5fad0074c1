"""What opens when the reader picks a variable or an arrow: the answer first, and the tests last."""

import math
import shlex
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from tscm.app.drawing import sentences
from tscm.app.drawing.groups import groups_of
from tscm.app.drawing.settings import SETTINGS
from tscm.app.drawing.wording import counted, listed, percent
from tscm.app.html import charts
from tscm.app.html.findings import Arrow, Findings
from tscm.app.html.markup import bullets, facts, first_few, grid, note, number, tag
from tscm.app.html.rules import rules
from tscm.data.columns import Name
from tscm.data.series.names import present
from tscm.model.graph import Edge, label_of
from tscm.search.arrows.questions import Question

SIGNS = {"rises": "▲", "falls": "▼", "rises and falls": "▲▼", "unclear": "○"}


class Sections:
    """The parts of the page. Links reach a variable by its number, and never by its name."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self.found = findings, findings.found
        self.asked = self.found.questions
        self._numbers = {name: index for index, name in enumerate(self.found.graph)}

    def id(self, *names: Name) -> str:
        return "-".join(f"v{self._numbers[name]}" for name in names)

    def link(self, name: Name) -> Element:
        return tag("a", str(name), href=f"#{self.id(name)}")

    def arrow_link(self, arrow: Arrow, text: object = None) -> Element:
        text = f"{arrow.cause} {_symbol(arrow)} {arrow.effect}" if text is None else str(text)
        return tag("a", text, href=f"#{self.id(arrow.cause, arrow.effect)}")

    def variable(self, name: Name) -> Element:
        """A variable's causes, rules, effects and fit."""
        findings = self.findings
        heading = tag("h2", str(name), " ", tag("small", self.found.graph.nodes[name].get("type", "")))
        if name in self.found.set_aside:
            return self._section([name], heading, tag("p", f"It is not used: {self.found.set_aside[name]}."))
        effects = [tag("h3", "Its effects"), self._effects(name)]
        if name in findings.inputs:
            return self._section([name], heading, self._input(name), effects)
        causes, pairs = findings.causes(name), findings.confounded(name)
        return self._section(
            [name],
            heading,
            tag("h3", "Its causes"),
            self.causes(name) if causes else tag("p", "None was found among the columns."),
            [tag("h3", "Shares a hidden cause with"), self.pairs(pairs, name)] if pairs else [],
            self.questions(q for q in self.asked if name in (q.first, q.second)),
            self._rules(name) if self.found.graph.pred[name] else self._values(name),
            effects,
            self._fit(name),
        )

    def _input(self, name: Name) -> Element:
        """What a step of a series takes as given."""
        role, source, lag, _ = self.findings.inputs[name]
        if role == "lag":
            return tag("p", "It is ", self.link(source), f", {counted(lag, 'step')} earlier.")
        return tag("p", "It is read from the clock, and stands for a trend or a season.")

    def causes(self, name: Name) -> list[Element]:
        """What is measured, and each cause with its size."""
        entries = [self.entry(arrow, arrow.cause) for arrow in self.findings.causes(name)]
        parts = bullets(entries, class_="arrows causes")
        if effect := self.findings.predictions.get(name):
            measure = "share of each level" if len(effect.levels) > 1 else sentences.measure(effect)
            held = ", with the other causes held fixed" * (len(entries) > 1)
            parts.insert(0, note(f"Changes in the {measure}{held}."))
        return parts

    def doubtful_effects(self, name: Name) -> list[Element]:
        """For a variable without causes, the arrows from it that may in truth point into it."""
        doubtful = [arrow for arrow in self.findings.effects(name) if not label_of(arrow.data).settled]
        lead = f"None was found. But these arrows from {name} are uncertain, and may point into it."
        return [tag("p", lead), *self._effect_list(doubtful)] if doubtful else []

    def _effects(self, name: Name) -> list[Element]:
        if not (arrows := self.findings.effects(name)):
            return [tag("p", "None was found.")]
        caption = note(f"How each one changes with {name}, with its other causes held fixed.")
        return [caption, *self._effect_list(arrows)]

    def _effect_list(self, arrows: list[Arrow]) -> list[Element]:
        """Each effect with its size. That of a yes/no effect names the level whose share changes."""
        entries = []
        for arrow in arrows:
            effect = self.findings.predictions.get(arrow.effect)
            level = f" = {effect.levels[0]}" if effect and len(effect.levels) == 1 else ""
            entries.append(self.entry(arrow, f"{arrow.effect}{level}"))
        return bullets(entries, class_="arrows effects")

    def pairs(self, arrows: Iterable[Arrow], name: Name = None) -> list[Element]:
        """Confounded pairs, each as seen from `name` if that is one of the two."""
        partners = (
            (arrow, {arrow.cause: arrow.effect, arrow.effect: arrow.cause}.get(name)) for arrow in arrows
        )
        return bullets([self.entry(*partner) for partner in partners], class_="arrows pairs")

    def entry(self, arrow: Arrow, text: object) -> list[Element]:
        """An arrow in a list: its other end, how sure it is, and its size."""
        return [tag("p", self.arrow_link(arrow, text), " ", self._badge(arrow)), *self._answer(arrow)]

    def questions(self, questions: Iterable[Question]) -> list[Element]:
        """Open questions, each a link to the arrow on which its answer can be marked."""
        when = " within one step" if self.findings.clock else ""
        entries = []
        for question in questions:
            text = f"Does {question.first} come before {question.second}{when}?"
            entries.append(tag("a", text, href=f"#{self.id(question.first, question.second)}"))
        return bullets(entries, class_="questions")

    def arrow(self, arrow: Arrow) -> Element:
        """An arrow's size, how sure it is, its charts, and the reader's own verdict."""
        ends = [arrow.cause, arrow.effect]
        heading = tag(
            "h2", self.link(ends[0]), f" {_symbol(arrow)} ", self.link(ends[1]), " ", self._badge(arrow)
        )
        return self._section(
            ends,
            heading,
            tag("div", self._answer(arrow), class_="answer"),
            self._explanation(arrow),
            self._charts(arrow),
            tag("h3", "How sure is the arrow?"),
            tag("p", " ".join(_certainty(arrow))),
            self._marks(arrow),
            self._evidence(arrow),
        )

    def standing(self, arrow: Arrow) -> str:
        """An arrow's label with its confidence, such as "uncertain, 62%"."""
        direction, confidence = arrow.data["direction"], arrow.data.get("confidence", math.nan)
        has_figure = not (math.isnan(confidence) or arrow.is_confounded)
        return f"{direction}, {percent(confidence)}" if has_figure else direction

    def _badge(self, arrow: Arrow) -> Element:
        look, meaning = f"badge {arrow.data['direction']}", _meaning(arrow)
        return tag("span", self.standing(arrow), class_=look, title=meaning)

    def _answer(self, arrow: Arrow) -> list[Element]:
        response, size = arrow.response, arrow.size
        if arrow.is_confounded:
            return [tag("p", "Linked by a hidden cause, so changing one should not change the other.")]
        if response is None or len(response.names) < 2:
            return [tag("p", "Too few rows differ in the cause to give a size.")]
        effect = self.findings.predictions[arrow.effect]
        plain = tag("p", f"In the table: {sentences.in_the_table(effect, response, size)}", class_="plain")
        if size is None:
            return [tag("p", "Too few rows differ in this cause alone to give a size."), plain]
        amount, where, interval = sentences.change(effect, response, size)
        shape = size.shape if size.shape != "differs" else "rises" if size.estimate > 0 else "falls"
        sign = tag("span", SIGNS[shape], class_="sign", role="img", aria_label=shape, title=shape)
        lead = {"unclear": "No clear change: ", "rises and falls": "Up and down: "}.get(shape, "")
        words = [lead, tag("b", amount), f" {where} ", tag("span", f"({interval})", class_="interval")]
        return [tag("p", sign, " ", words, class_="size"), plain]

    def _explanation(self, arrow: Arrow) -> list[Element]:
        response, size = arrow.response, arrow.size
        if response is None or size is None:
            return []
        effect = self.findings.predictions[arrow.effect]
        held = f", with {listed(arrow.held)} held fixed" if arrow.held else ""
        texts = [
            f"This is the change in the {sentences.measure(effect, size.outcome)}{held}.",
            f"It rests on {size.rows:,} rows, and its 95% interval is in brackets.",
        ]
        if size.groups is not None and len(response.names) > 2:
            texts.append("Of the pairs of groups whose rows can be compared, this is the clearest.")
        if not size.is_clear:
            texts.append("The cause may change the spread instead, or act only together with another cause.")
        if sentences.is_reversed(response, size):
            texts.append(
                "The plain means below run the other way, because other causes change with this one."
            )
        return [note(" ".join(texts))]

    def _charts(self, arrow: Arrow) -> list[Any]:
        if arrow.response is None:
            return []
        effect = self.findings.predictions[arrow.effect]
        others = [note("The other causes vary here as they do in the table.")]
        return [
            tag("h3", "How they go together" if arrow.is_confounded else "The table beside the model"),
            others if arrow.held else [],
            charts.charts(effect, arrow.response, arrow.size.outcome if arrow.size else 0),
        ]

    def _rules(self, name: Name) -> list[Element]:
        """A formula, a curve or a table of rules."""
        summary = self.findings.summaries.get(name)
        if summary is None:
            return [tag("p", "Too few rows hold it and all its causes to give rules.")]
        effect, heading = self.findings.predictions[name], tag("h3", "What the model expects")
        inward = [arrow for arrow in self.findings.arrows if arrow.effect == name]
        texts = [
            f"This covers the {sum(rule.rows for rule in summary.rules):,} rows that hold it and its causes."
        ]
        if partners := [arrow.cause for arrow in inward if arrow.is_confounded]:
            texts.append(f"Here {listed(partners)} only stands in for a hidden cause.")

        along = inward[0].response if len(inward) == 1 and len(effect.levels) <= 1 else None
        if along and not summary.is_brief and (curve := charts.curve(effect, along)):
            caption = tag("p", f"The {sentences.measure(effect)} follows a curve.")
            return [heading, caption, charts.key(), *curve, note(" ".join(texts))]
        return [heading, *rules(effect, summary), note(" ".join(texts))]

    def _values(self, name: Name) -> list[Element]:
        """How the values of a variable without causes are spread."""
        table = self.findings.table
        place = table.names.index(name)
        column, rows = table.columns[place], table.usable((place, ()))
        if rows.sum() < SETTINGS.fewest_rows:
            return []
        index, names = groups_of(column, column.in_units(table.values[place, rows]))
        counts, weights = np.bincount(index), np.bincount(index, table.effective_weights[rows])
        shares = map(percent, weights / weights.sum())
        lines = zip(names, map("{:,}".format, counts), shares, strict=True)
        return [tag("h3", "Its values"), grid([str(name), "Rows", "Share"], lines, class_="figures")]

    def _fit(self, name: Name) -> list[Element]:
        figures = self.findings.check.variables.iloc[self.found.model.names.index(name)].dropna()
        if "calibration" not in figures:
            return []
        problems = [problem.text for problem in self.findings.problems if name in problem.names]
        texts = [] if problems else ["The model check found no problem with it."]
        if "coverage" in figures:
            texts.append(f"The model's 90% range holds {figures['coverage']:.0%} of its values.")
        entries = [(title, f"p = {figures[key]:.2g}") for key, title in _TESTS.items() if key in figures]
        tests = tag("details", tag("summary", "Tests"), facts(entries))
        verdict = [tag("p", " ".join(texts)), *first_few(problems, class_="notices")]
        return [tag("h3", "How well the model fits it"), *verdict, tests]

    def _evidence(self, arrow: Arrow) -> Element:
        entries = [
            ("Strength: what the arrow adds to the fit", f"{number(arrow.data['strength'])} nats a row")
        ]
        if not math.isnan(evidence := arrow.data.get("evidence", math.nan)):
            margin = f"{abs(evidence):.1f} standard errors {'better' if evidence < 0 else 'worse'}"
            entries.append(("Evidence: how the reverse fits", margin))
        return tag("details", tag("summary", "Strength and evidence"), facts(entries), note(_NATS))

    def _marks(self, arrow: Arrow) -> list[Element]:
        """The reader's choices, each with its flags and its Python, which the script gathers."""
        forward, backward = (arrow.cause, arrow.effect), (arrow.effect, arrow.cause)
        knowledge = self.found.knowledge
        if arrow.data.get("lag") or (knowledge and forward in knowledge.required):
            return []
        if any(name in self.found.table.context for name in forward):
            return []
        # In a series, a plain name would forbid the edge at every lag.
        absent = [(present(a) if self.findings.clock else a, b) for a, b in (forward, backward)]
        choices: dict[str, tuple[list[Edge], list[Edge]]] = {
            "I don't know": ([], []),
            f"{arrow.cause} causes {arrow.effect}": ([forward], []),
            f"{arrow.effect} causes {arrow.cause}": ([backward], []),
            "Neither causes the other": ([], absent),
        }
        if arrow.data["direction"] == "given":  # the reverse would contradict what the search was told
            choices = {text: own for text, own in choices.items() if backward not in own[0]}
        labels = []
        for text, (required, forbidden) in choices.items():
            words = [word for edge in required for word in ("--require", *edge)]
            words += [word for edge in forbidden for word in ("--forbid", *edge)]
            button = tag(
                "input",
                type="radio",
                name_=self.id(*forward),
                checked=None if words else "",
                data_flags=shlex.join(map(str, words)),
                data_required=", ".join(map(repr, required)),
                data_forbidden=", ".join(map(repr, forbidden)),
            )
            labels.append(tag("label", button, text))
        return [tag("fieldset", tag("legend", "Do you know better? Mark it for the next run"), labels)]

    def _section(self, names: list[Name], *parts: Any) -> Element:
        return tag("section", *parts, id=self.id(*names), tabindex=-1)


_TESTS = {
    "calibration": "Do its values follow the model?",
    "independence": "Is its noise free of its causes?",
}
_NATS = "Nats measure fit: a gain of 0.1 makes a typical row 11% likelier, and 0.7 twice as likely."


def _symbol(arrow: Arrow) -> str:
    return "↔" if arrow.is_confounded else "→"


def _meaning(arrow: Arrow) -> str:
    """What an arrow's label says. Support rests on more than the likelihood, which may even be against it."""
    if arrow.data["direction"] == "supported" and arrow.data.get("evidence", math.nan) <= 0:
        return (
            "the reverse fits at least as well, but other signs point this way, "
            "such as the two columns' shapes and their links to the rest"
        )
    return label_of(arrow.data).meaning


def _certainty(arrow: Arrow) -> Iterable[str]:
    yield f"It is {arrow.data['direction']}: {_meaning(arrow)}."
    if not math.isnan(confidence := arrow.data.get("confidence", math.nan)):
        yield f"The chance that {arrow.cause} really is a cause of {arrow.effect} is {percent(confidence)}."
    if arrow.size is not None and not label_of(arrow.data).settled:
        yield "The size above is an effect only if the arrow is right."
