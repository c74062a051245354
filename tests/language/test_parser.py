"""Test the instruction grammar, against model-labelled tables and the templates that the network is trained on."""

import csv
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from foldline import api
from foldline.core.errors import InputError
from foldline.core.seeds import make_rng
from foldline.language.folds import FOLDS, HALF_FOLDS, SLEEVE_FOLDS, matches_fold
from foldline.language.instruction_templates import sample_instruction
from foldline.language.lexicon import load_lexicon
from foldline.language.parser import MAX_INSTRUCTION_CHARACTERS, MAX_STEP_COUNT, expand_requests, parse_instructions

ELLIPSIS = re.compile(r"\b(left|right)\b(?! (sleeve|arm|cuff|side|edge|half|corner|leg))")


def read_table(name):
    """Return the rows of the tab-separated file `name` in tests/data, as dictionaries.

    The column `expected` holds the folds, or "refuse". A leading "?" also allows a rejection.
    """
    with (Path(__file__).parents[1] / "data" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def get_folds(*instructions, garment_type="shirt"):
    commands = expand_requests(parse_instructions(instructions), garment_type, 0.7)
    return " + ".join(str(command.fold) for command in commands)


def get_parse_result(instruction, garment_type="shirt"):
    try:
        return get_folds(instruction.replace("\\n", "\n"), garment_type=garment_type)
    except InputError:
        return "refuse"


def get_meanings(instruction):
    try:
        return [request.meaning for request in parse_instructions([instruction])]
    except InputError:
        return []


@pytest.mark.parametrize("name", ["reported_instructions.tsv", "everyday_instructions.tsv"])
def test_parse_instructions_returns_expected_folds_for_table_rows(name):
    rows = read_table(name)
    mismatches = []
    for row in rows:
        outcome = get_parse_result(row["instruction"], row.get("garment", "shirt"))
        may_be_rejected = row["expected"].startswith("?")
        if outcome != row["expected"].removeprefix("?") and not (may_be_rejected and outcome == "refuse"):
            mismatches.append((row["instruction"], outcome))
    assert len(rows) > 100
    assert mismatches == []


@pytest.mark.parametrize(("split", "min_accepted_fraction"), [("train", 0.96), ("validation", 0.95), ("test", 0.98)])
def test_templates_never_parse_as_another_fold(split, min_accepted_fraction):
    rng = make_rng("parser", split)
    accepted = []
    for fold in FOLDS * 60:
        instruction = sample_instruction(fold, split, rng)
        meanings = get_meanings(instruction)
        assert meanings in ([fold], []), instruction
        accepted.append(bool(meanings))
    assert sum(accepted) / len(accepted) >= min_accepted_fraction


def test_templates_without_a_fold_are_rejected():
    rng = make_rng("parser", "nothing")
    instructions = [sample_instruction("nothing", "train", rng) for _ in range(1000)]
    assert [instruction for instruction in instructions if get_meanings(instruction)] == []


@pytest.mark.parametrize("word", ["zorp", "not", "unless", "37", "\N{CROSS MARK}"])
def test_inserted_word_is_named_in_the_rejection(word):
    rng = make_rng("parser", word)
    for row in read_table("everyday_instructions.tsv"):
        if row["expected"] != "refuse" and "\\n" not in row["instruction"]:
            with pytest.raises(InputError, match=f"has '{word}'"):
                parse_instructions([f"{row['instruction']} {word}"])
            words = row["instruction"].split()
            words.insert(rng.integers(len(words)), word)
            assert get_meanings(" ".join(words)) == []


@pytest.mark.parametrize("separator", [", then ", "; ", "\n", ". After that, "])
def test_joined_steps_are_all_kept_in_order(separator):
    rng = make_rng("parser", separator)
    parsed_count = 0
    for _ in range(300):
        folds = [FOLDS[index] for index in rng.integers(len(FOLDS), size=3)]
        instruction = separator.join(sample_instruction(fold, "train", rng) for fold in folds)
        # "The left" and "the left one" take their noun from the previous step, so they may rightly change meaning.
        if any(previous.family != "corner" and ELLIPSIS.search(instruction) for previous in folds[:-1]):
            continue
        meanings = get_meanings(instruction)
        assert meanings in (folds, []), instruction
        parsed_count += bool(meanings)
    assert parsed_count > 75


def test_random_token_sequences_raise_only_input_errors():
    rng = make_rng("parser", "tokens")
    phrases = list({(token.category, token.value): token.text for token in load_lexicon().values()}.values())
    accepted_count = 0
    for _ in range(5000):
        with suppress(InputError):
            get_folds("fold " + " ".join(rng.choice(phrases, rng.integers(1, 6))))
            accepted_count += 1
    assert 0 < accepted_count < 500


@pytest.mark.parametrize(
    ("instruction", "garment_type", "message"),
    [
        ("", "shirt", "names no fold"),
        ("fold the rigth sleeve in", "shirt", r"'rigth'.*is it 'right'"),
        ("doesn't need folding", "shirt", "'doesn't', which is a negation"),
        ("is the left sleeve folded?", "shirt", "'is'"),
        ("if it is dry fold it in half", "shirt", "'if', which makes it conditional"),
        ("fold the left sleeve, sorry, the right one", "shirt", "'sorry', which is a correction"),
        ("fold it in thirds", "shirt", "'thirds', which is an amount"),
        ("fold the left pocket in", "shirt", "'pocket'"),
        ("fold the left sleeve in, then iron it", "shirt", "'iron'"),
        ("move the shirt to the left", "shirt", "'move'"),
        ("fold the left sleeve in", "sleeveless", "'sleeve'"),
        ("fold the left leg over the right", "shirt", "'leg'"),
        ("bring the collar down to the hem", "trousers", "'collar'"),
    ],
)
def test_rejection_names_its_cause(instruction, garment_type, message):
    with pytest.raises(InputError, match=f"{message}.*Nothing has moved"):
        get_folds(instruction, garment_type=garment_type)


def test_references_resolve_across_arguments():
    assert get_folds("fold the right sleeve", "now the other one") == "right sleeve to middle + left sleeve to middle"
    assert get_folds("fold it in half", "again") == "bottom to top + left to right"


def test_prompt_is_independent_of_phrasing():
    requests = parse_instructions(["fold it to the left from the right", "right over left"])
    assert {command.prompt for command in expand_requests(requests, "towel", 1)} == {
        "fold the right edge to the left edge"
    }


def test_matches_fold_rejects_another_direction():
    bottom_to_top = np.array([[(0.3, 0.9), (0.7, 0.9)], [(0.3, 0.1), (0.7, 0.15)]])
    assert [side for side, fold in HALF_FOLDS.items() if matches_fold(fold, bottom_to_top)] == ["bottom"]
    left_cuff_inward = np.array([[(0.1, 0.3)], [(0.4, 0.35)]])
    assert [matches_fold(fold, left_cuff_inward) for fold in SLEEVE_FOLDS] == [True, False]


def test_overlong_input_is_rejected_with_its_limit():
    with pytest.raises(InputError, match=f"limit is {MAX_INSTRUCTION_CHARACTERS}") as error:
        parse_instructions(["fold it " * 1_000_000])
    assert len(str(error.value)) < 300
    for instructions in (["fold it in half"] * 100_000, ["fold it in half;" * (MAX_STEP_COUNT + 1)]):
        with pytest.raises(InputError, match=f"from 1 to {MAX_STEP_COUNT}"):
            parse_instructions(instructions)


def test_rejection_does_not_import_torch():
    script = (
        "import sys\nfrom foldline import api\nfrom foldline.core.errors import InputError\n"
        "try:\n    api.instruct('unfold it')\nexcept InputError:\n    print('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_instruct_prints_steps_before_it_opens_the_station(tmp_path, capsys):
    with pytest.raises(InputError, match="missing"):
        api.instruct("fold the right sleeve, then the left", station=tmp_path / "missing.yaml")
    captured = capsys.readouterr()
    assert captured.out == ""
    assert captured.err.splitlines() == [
        'Parsed step 1: right sleeve to middle ("fold the right sleeve")',
        'Parsed step 2: left sleeve to middle ("the left")',
    ]


@pytest.mark.parametrize("option", ["episodes", "trials"])
@pytest.mark.parametrize("count", [-1, 1_000_000_000])
def test_evaluate_language_rejects_count_out_of_range(option, count):
    with pytest.raises(InputError, match=f"--{option} must be at"):
        api.evaluate_language(**{option: count})
