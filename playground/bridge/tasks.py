"""What a program is judged on."""

from functools import lru_cache

from vsm.judge.testcase import Testcase
from vsm.problems.problem import SAMPLE, Problem, drawn_seeds

# `{"problem": name}` of the course, `{"name": ..., "text": ...}` of a testcase, or nothing.
Task = dict[str, str] | None


class KeptProblem(Problem):
    """It draws its fresh seeds once, since making testcases takes as long as judging on them."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.seeds = drawn_seeds()
        self._testcases: dict[int, Testcase] = {}

    def testcase(self, seed: int = SAMPLE) -> Testcase:
        if seed not in self._testcases:
            self._testcases[seed] = super().testcase(seed)
        return self._testcases[seed]


_kept = lru_cache(2)(KeptProblem)
read_testcase = lru_cache(2)(Testcase)


def problem_of(task: Task) -> KeptProblem | None:
    return _kept(task["problem"]) if task and "problem" in task else None


def testcase_of(task: Task, seed: int = SAMPLE) -> Testcase | None:
    if problem := problem_of(task):
        return problem.testcase(seed)
    return read_testcase(task["text"], task["name"]) if task else None
