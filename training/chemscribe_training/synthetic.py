"""Template sentences in today's style, labelled by construction.

Organic Syntheses is mostly old, in the present tense, and short of quenches, columns, triturations
and partitions. These sentences add those, terse clause lists, and long systematic names.
"""

from itertools import chain
from random import Random

from chemscribe.chemistry.notation import Argument, Step

_SOLVENTS = (
    "water", "ethyl acetate", "EtOAc", "DCM", "CH2Cl2", "diethyl ether", "Et2O", "hexanes",
    "heptane", "pentane", "toluene", "methanol", "MeOH", "ethanol", "THF", "DMF", "acetone",
    "acetonitrile", "MTBE", "isopropyl acetate", "petroleum ether", "diisopropyl ether", "DMSO",
    "cyclopentyl methyl ether", "1,4-dioxane",
)  # fmt: skip
_WASHES = ("water", "brine", "H2O", "NaHCO3", "NH4Cl", "HCl", "NaOH", "Na2S2O3", "methanol", "ice")
_REAGENTS = (
    "DIPEA", "HATU", "DCC", "NaH", "K2CO3", "Et3N", "TFA", "NBS", "Pd(OAc)2", "LiAlH4", "pyridine",
    "DBU", "TBAF", "Cs2CO3", "[Ir(cod)Cl]2", "[{Rh(cod)Cl}2]", "(R)-BINAP", "m-CPBA", "Pd(PPh3)4",
)  # fmt: skip

Clause = tuple[str, list[Step]]


class Writer:
    """Writes short procedures around the given compound names."""

    def __init__(self, names: list[str], random: Random) -> None:
        self._names = names
        self._random = random

    def procedure(self) -> Clause:
        pick, chance = self._random.choice, self._random.random
        sentences = [self._addition()] if chance() < 0.6 else []
        clauses = [c for c in self._work_up() if chance() < 0.36]
        while clauses:
            count = pick((1, 1, 2, 3, 4, 7))
            texts, steps = zip(*clauses[:count], strict=True)
            del clauses[:count]
            subject = pick(("mixture", "reaction", "residue", "solution", "crude product", "solid"))
            sentences.append((f"The {subject} was {self._join(texts)}", [*chain(*steps)]))
        if not sentences:
            sentences = [self._addition()]
        elif chance() < 0.25:
            sentences[-1] = self._with_yield(sentences[-1])
        return " ".join(f"{text}." for text, _ in sentences), [*chain(*(s for _, s in sentences))]

    def _join(self, texts: tuple[str, ...]) -> str:
        last = self._random.choice((" and ", " and ", ", and "))
        return texts[0] if len(texts) == 1 else ", ".join(texts[:-1]) + last + texts[-1]

    def _number(self) -> str:
        return f"{self._random.uniform(0.2, 60):.{self._random.choice((0, 1, 2))}f}"

    def _reagent(
        self, name: str, *amounts: Argument, shown: float = 0.5
    ) -> tuple[str, list[Argument]]:
        reagent = [("name", name), ("type", "pure")]
        if self._random.random() > shown:
            return name, reagent
        return f"{name} ({', '.join(value for _, value in amounts)})", [*reagent, *amounts]

    def _liquid(self, names: tuple[str, ...], washing: bool = False) -> tuple[str, list[Argument]]:
        volume = ("volume", f"{self._random.randrange(5, 300, 5)} mL")
        text, reagent = self._reagent(self._random.choice(names), volume)
        if washing and volume in reagent and self._random.random() < 0.5:
            times = str(self._random.randint(2, 4))
            text = text.replace(f"({volume[1]}", f"({times} × {volume[1]}")
            reagent.append(("batch:each", times))
        if reagent[0][1] in ("NaHCO3", "NH4Cl", "Na2S2O3"):
            return f"saturated aqueous {text}", [
                *reagent,
                ("concentration", "saturated"),
                ("note", "aqueous"),
            ]
        if reagent[0][1] in ("HCl", "NaOH"):
            return f"1 M {text}", [*reagent, ("concentration", "1 M")]
        return text, reagent

    def _addition(self) -> Clause:
        pick = self._random.choice
        shown = pick((0.0, 0.9))
        solids = [
            self._reagent(
                pick(pick((self._names, _REAGENTS))),
                ("mass", f"{self._number()} {pick(('g', 'mg'))}"),
                ("mole", f"{self._number()} mmol"),
                shown=shown,
            )
            for _ in range(pick((1, 1, 2, 2, 3) if shown else (1, 1, 2, 2, 4, 6)))
        ]
        solvent = self._liquid(_SOLVENTS)
        listed, verb = self._join(tuple(t for t, _ in solids)), "were" if solids[1:] else "was"
        if len(solids) == 2 and self._random.random() < 0.5:
            (first, a), (second, b) = solids
            text = f"To a solution of {first} in {solvent[0]} was added {second}"
            return text, [Step("add", [a, solvent[1], b])]
        reagents = [reagent for _, reagent in solids]
        if listed[:5].isalpha() and listed[:5].islower():
            reagents[0][0] = ("name", listed[0].upper() + reagents[0][0][1][1:])
            listed = listed[0].upper() + listed[1:]
        if self._random.random() < 0.25:
            return f"{listed} {verb} {pick(('added', 'added to the flask'))}", [
                Step("add", reagents)
            ]
        action = pick(("added to", "added to", "dissolved in", "suspended in"))
        return f"{listed} {verb} {action} {solvent[0]}", [Step("add", [*reagents, solvent[1]])]

    def _work_up(self) -> list[Clause]:
        pick = self._random.choice

        def using(phrase: str, operation: str, *reagents: tuple[str, list[Argument]]) -> Clause:
            texts, arguments = zip(*reagents, strict=True)
            return f"{phrase} {' and '.join(texts)}", [Step(operation, list(arguments))]

        def plain(template: str, operation: str, *arguments: Argument) -> Clause:
            return template.format(*(v for _, v in arguments)), [
                Step(operation, [], list(arguments))
            ]

        def named(*names: str) -> tuple[str, list[Argument]]:
            return self._reagent(pick(names), shown=0)

        warm = (
            "temperature",
            pick(("room temperature", "rt", f"{self._random.randint(20, 120)} °C")),
        )
        cold = ("temperature", pick(("0 °C", "−78 °C", "-20 °C", "5 °C", "room temperature")))
        time = ("time", f"{self._random.randint(1, 45)} {pick(('h', 'h', 'min'))}")
        removed = pick(("concentrated", "evaporated"))
        eluent = (
            "reagent(eluent)",
            pick(("hexanes/EtOAc 4:1", "5% MeOH in DCM", "0-40% ethyl acetate/heptane")),
        )
        washes = [self._liquid(_WASHES, washing=True) for _ in range(pick((1, 1, 2)))]
        return [
            pick(
                (
                    plain("stirred at {} for {}", "settemp", warm, time),
                    plain("refluxed for {}", "reflux", time),
                )
            ),
            plain("cooled to {}", "settemp", cold),
            using("quenched with", "quench", self._liquid(_WASHES)),
            pick(
                (
                    using(
                        "partitioned between",
                        "partition",
                        self._liquid(_SOLVENTS[1:]),
                        self._liquid(_WASHES),
                    ),
                    using("extracted with", "extract", self._liquid(_SOLVENTS[1:], washing=True)),
                )
            ),
            using("washed with", "wash", *washes),
            using(
                "dried over", "dry", named("MgSO4", "Na2SO4", "sodium sulfate", "magnesium sulfate")
            ),
            pick(
                (
                    plain("{}", "filter", ("N/A", "filtered")),
                    using(
                        "filtered through",
                        "filter",
                        named("Celite", "silica", "diatomaceous earth"),
                    ),
                )
            ),
            pick(
                (
                    plain("{}", "evaporate", ("N/A", removed)),
                    plain(removed + " {}", "evaporate", ("pressure", "in vacuo")),
                )
            ),
            pick(
                (
                    plain(
                        "purified by flash chromatography ({}, {})",
                        "column",
                        ("reagent(adsorbent)", "silica gel"),
                        eluent,
                    ),
                    plain("purified by column chromatography ({})", "column", eluent),
                    plain("purified by flash {}", "column", ("N/A", "chromatography")),
                )
            ),
            pick(
                (
                    using("triturated with", "triturate", self._liquid(_SOLVENTS)),
                    using("triturated with", "triturate", self._liquid(_SOLVENTS)),
                    using("recrystallized from", "recrystallize", self._liquid(_SOLVENTS)),
                )
            ),
        ]

    def _with_yield(self, sentence: Clause) -> Clause:
        pick = self._random.choice
        name, product = self._reagent(pick(self._names), shown=0)
        look = (
            f"a {pick(('white', 'yellow', 'colorless', 'brown'))} {pick(('solid', 'oil', 'foam'))}"
        )
        mass, share = f"{self._number()} {pick(('g', 'mg'))}", f"{self._random.randint(20, 99)}%"
        tail = pick((f"({mass}, {share}) as {look}", f"as {look} ({mass}, {share} yield)"))
        step = Step(
            "yield", [product], [("appearance", look), ("yield", share), ("mass(yield)", mass)]
        )
        return f"{sentence[0]} to {pick(('give', 'afford'))} {name} {tail}", [*sentence[1], step]
