import re
from random import Random

import pytest

from chemscribe import InputError, OperationType
from chemscribe.chemistry.notation import Step, parse, write
from chemscribe.chemistry.operations import OPERATION_FIELDS, OPERATIONS, REAGENT_FIELDS
from chemscribe.v1.operations_pb2 import Operation, Reagent
from chemscribe_training.chemtrans import read_split

WATER, ETHER = [("name", "water")], [("name", "ether")]


@pytest.mark.parametrize(
    ("text", "step"),
    [
        (
            "[ wash ] reagent:  ( name: water &  )  & phase: the oil &",
            Step("wash", [WATER], [("phase", "the oil")]),
        ),
        ("[ dry ] reagent:  name: water &  )  &", Step("dry", [WATER])),
        ("[ add ] reagent: ( name: water & )  ( name: ether & ) &", Step("add", [WATER, ETHER])),
        ("[ add ] reagent: ( name: water & reagent: ( name: ether &", Step("add", [WATER, ETHER])),
        ("[ADD] Reagent: (Name: water & )", Step("add", [WATER])),
        (
            "[ settemp ] temperature: 20 &Degree;C &",
            Step("settemp", [], [("temperature", "20 &Degree;C")]),
        ),
        (
            "[ yield ] appearance: black & white &",
            Step("yield", [], [("appearance", "black & white")]),
        ),
        ("[ add ] reagent: ( name: [ BMIM ] PF6 & ) &", Step("add", [[("name", "[ BMIM ] PF6")]])),
        ("[ add ] reagent: ( name: [BMIM] & ) &", Step("add", [[("name", "[BMIM]")]])),
        ("[ settemp ] time: &", Step("settemp")),
    ],
)
def test_parses(text, step):
    assert parse(text) == [step]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Water is added.", "expected an operation"),
        ("[ boil ] time: 1 h &", "boil"),
        ("[ add ] a: b & ) & [ dry ] & well", "key: value"),
    ],
)
def test_names_what_is_wrong(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_random_steps_survive_a_round_trip():
    random = Random(0)
    pieces = ["2:1", "S)-(−)-x", "g.", "[3.1.0]hexane", "α", "(", "5%", "a & b", "{Ru}"]

    def arguments(keys):
        chosen = random.sample(list(keys), random.randint(1, 3))
        return [(key, " ".join(random.choices(pieces, k=random.randint(1, 3)))) for key in chosen]

    for _ in range(300):
        steps = [
            Step(
                random.choice(OPERATIONS),
                [arguments(REAGENT_FIELDS) for _ in range(random.randrange(3))],
                arguments(OPERATION_FIELDS),
            )
            for _ in range(random.randrange(4))
        ]
        assert parse(write(steps)) == steps


def test_every_public_line_parses_whole(data):
    lines = [gold for split in ("train", "dev", "test") for _, gold in read_split(data, split)]
    assert len(lines) == 3555
    for line in lines:
        steps = parse(line)
        assert [step.operation for step in steps] == re.findall(r"\[ (\w+) \]", line)
        names = [value for step in steps for key, value in step.all_arguments() if key == "name"]
        assert len(names) == len(re.findall(r" name: +[^ &]", line))
        assert parse(write(steps)) == steps


def test_the_tables_match_the_messages():
    assert OperationType.keys()[1:] == [f"OPERATION_TYPE_{name.upper()}" for name in OPERATIONS]
    for message, table in ((Reagent, REAGENT_FIELDS), (Operation, OPERATION_FIELDS)):
        values = {
            f.name
            for f in message.DESCRIPTOR.fields
            if f.message_type and f.message_type.name == "Value"
        }
        assert values == set(table.values())
