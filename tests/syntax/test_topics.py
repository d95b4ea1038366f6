import pytest

import vsm
from vsm.syntax import topics


@pytest.mark.parametrize("name", topics.topics())
def test_a_topic_is_found_by_its_name_and_its_example_holds(name):
    (page,) = topics.search(name)
    assert page.name == name and len(page.facts) >= len(topics.topics()[name]["see"])
    for _, source in page.examples:
        result = vsm.Machine().run(source)
        assert result.correct and not result.wrong


@pytest.mark.parametrize(
    ("question", "entry"),
    [
        ("multiply", "vmul"),
        ("How do I multiply?", "vmul"),
        ("abs", "and"),
        ("integer to float", "or"),
        ("float to int", "ftoi"),
        ("broadcast", "l1bmp"),
        ("square root", "rsqrt"),
        ("add floats", "vadd"),
        ("saturated", "ftoi"),  # in no topic, but in that entry's summary
    ],
)
def test_a_learners_words(question, entry):
    (page,) = topics.search(question)
    assert entry in dict(page.facts)


@pytest.mark.parametrize(
    ("question", "topic"),
    [
        ("/1001", "zero flush"),
        ("write mask", "zero flush"),
        ("v", "stride"),
        ("even", "odd"),
        ("bus", "long word"),
        ("expression", "step"),
        ("j", "score"),
        ("bytes", "score"),
        ("seed", "junk"),
    ],
)
def test_the_words_of_statements_and_verdicts(question, topic):
    assert [page.name for page in topics.search(question)] == [topic]


def test_the_place_of_a_wrong_value_is_read_out():
    (page,) = topics.search("$lr2n3c1b7m15p2")
    assert dict(page.facts)["n3c1b7m15p2"] == "PE 2 of MAB 15 of L1B 7 of L2B 1 of group 3"


def test_a_name_or_an_instruction_is_not_taken_for_a_question():
    assert [page.name for page in topics.search("fvmul $lr0 $lm0 $ln0")] == ["vmul"]
    assert topics.search("add")[0].title == "ALU"
    assert topics.search("zzzz") == []


@pytest.mark.parametrize(
    ("line", "fixed"),
    [
        ("iadd $lm0v $peid $ln0v", "iadd $peid $lm0v $ln0v"),
        ("l1bmp $lb0 $ls0;  lmax  $lr8\t$l1bid $t", "l1bmp $lb0 $ls0;  lmax  $l1bid\t$lr8 $t"),
        ("isub $lm0v $peid $ln0v", None),
        ("imax $lm0v $peid $omr1", None),  # whose flag tells the inputs apart
        ("iadd $mabid $peid $ln0v", None),
        ("fvadd $lm0v $peid $ln0v", None),
    ],
)
def test_f1_offers_a_swap_only_where_it_means_the_same(line, fixed):
    (found,) = [each for each in vsm.check(line) if each.severity == "error"]
    assert found.code == "F1"
    assert [fix.apply(line) for fix in found.fixes] == [fixed] * bool(fixed)
    assert bool(found.help) != bool(fixed)
