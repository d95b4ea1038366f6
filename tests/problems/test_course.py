import re
from pathlib import Path

import pytest

import vsm
from tests.test_docs import anchors
from vsm.syntax import topics

ROOT = Path(__file__).parents[2]
COURSE = vsm.Problem.course()
each_problem = pytest.mark.parametrize("problem", COURSE, ids=lambda problem: problem.name)


@each_problem
def test_the_answer_meets_par_without_a_warning(problem):
    for seed in 0, 987_654:
        attempt = problem.judge(problem.answer, seed=seed)
        assert attempt, str(attempt)
        assert (attempt.verdict.score, attempt.verdict.diagnostics) == (problem.par, ())


@each_problem
def test_the_last_line_of_the_answer_is_needed(problem):
    shorter = problem.answer.rstrip().rpartition("\n")[0]
    assert problem.judge(shorter, seed=0).verdict.status == "wrong"


@each_problem
def test_the_statement_links_the_manual_and_the_hints_can_be_followed(problem):
    links = re.findall(r"\]\((docs/isa/[^)#]+)#?([^)]*)\)", problem.statement)
    assert links and problem.hints
    for page, anchor in links:
        assert anchor in {"", *anchors(ROOT / page)}
    for query in re.findall("`vsm explain '?([^'`]+)", " ".join(problem.hints)):
        assert topics.search(query), query


def test_the_course_is_long_enough_and_takes_one_topic_at_a_time():
    assert len({problem.name for problem in COURSE}) == len(COURSE) >= 24
    topics = [problem.topic for problem in COURSE]
    assert topics == sorted(topics, key=topics.index)
