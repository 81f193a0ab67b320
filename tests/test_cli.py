import json

import pytest

from chemscribe.cli.main import main
from samples import EXAMPLE, EXAMPLE_FILE, PROCEDURES


@pytest.fixture
def run(scribe, tmp_path, capsys):
    """Arguments that are bytes become files."""

    def run(*arguments):
        words = []
        for i, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                (tmp_path / str(i)).write_bytes(argument)
            words.append(str(tmp_path / str(i) if isinstance(argument, bytes) else argument))
        return (main(words), *capsys.readouterr())

    return run


def test_the_readme_shows_what_the_command_prints(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    code, out, _ = run("transcribe", EXAMPLE_FILE)
    readme = (EXAMPLE_FILE.parents[1] / "README.md").read_text("utf-8")
    assert code == 0 and "benzylamine" in out
    assert EXAMPLE in readme
    assert "\n".join(line.rstrip() for line in out.splitlines()) in readme


def test_the_table_shows_markup_and_no_control_characters(run):
    _, out, _ = run("transcribe", b"The solid was washed with [bold]ethanol\xc2\x9b (5 mL).")
    assert "[bold]ethanol" in out and "\x9b" not in out


def test_json_offsets_count_code_points_of_the_file_as_it_is(run):
    text = "Water (5 mL) was added 😀.\r\nThe mixture was washed with α-pinene.\r\n"
    _, out, _ = run("transcribe", b"\xef\xbb\xbf" + text.encode(), "--format", "json")
    names = [operation["reagents"][0]["name"] for operation in json.loads(out)["operations"]]
    assert [(n["text"], text[n["start"] : n["end"]]) for n in names] == [
        ("Water", "Water"),
        ("α-pinene", "α-pinene"),
    ]


def test_lines_give_one_output_each_even_when_one_fails(run):
    content = f"{PROCEDURES[1]}\r\n\r\nGood morning.\r\n{PROCEDURES[4]}\r\n\r\n".encode()
    code, out, err = run("transcribe", content, "--lines", "--format", "json")
    records = [json.loads(line) for line in out.splitlines()]
    assert [len(record.get("operations", "-")) for record in records] == [2, 1, 0, 2]
    assert records[1] == {"error": {"code": 3, "message": "text is empty"}}
    assert code == 1 and "line 2: text is empty" in err
    out = run("transcribe", content, "--lines", "--format", "chemtrans")[1]
    assert [line[:8] for line in out.splitlines()] == ["[ wash ]", "", "", "[ extrac"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([b""], "text is empty"),
        ([b"", "--lines"], "text is empty"),
        (["no-such-file"], "no-such-file"),
        (["at 5 °C".encode("cp1252")], "not UTF-8"),
        ([b"Add water.", "--model", "no-such-model"], "neither an adapter"),
        ([b"Add water.", "--server", "127.0.0.1:1", "--threads", "1"], "--threads is the server's"),
    ],
)
def test_failures_are_one_line(run, arguments, message):
    code, out, err = run("transcribe", *arguments)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_score(run):
    predicted, gold = (
        b"[ dry ] N/A: dried &\r\n\r\n\r\n",
        b"[ dry ] N/A: dried &\n[ add ] time: 1 h &",
    )
    scores = json.loads(run("score", predicted, gold, "--format", "json")[1])
    assert [
        scores[key] for key in ("seqmatch_a", "seqmatch_o", "bleu2", "bleu4", "exact_match")
    ] == [50] * 5
    assert "50.00" in run("score", predicted, gold)[1]
    assert "predicted has 1 procedures, but gold has 2" in run("score", predicted.strip(), gold)[2]
