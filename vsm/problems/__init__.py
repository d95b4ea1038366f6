"""Problems with seeded inputs, the course in `course/`, and the standings of a contest.

A problem's reference.py is the only Python that runs, and only in the process that makes the
testcases. Solutions are text throughout, and workers see nothing but testcases and solutions.
"""
