"""From a value back to the lines that produced it.

`walk` carries labels from the values in question back through a run: `labels` holds them, and
`tracing.dependence` takes them from an op's result to its inputs. `evidence` runs the job again, to
see the values and origins of the ops that are shown. `question` chooses the values, `slicing` holds
what the walk finds, and `answer` makes an `explanation` of that, with a `table` and `clues`.
`unfinished` adds the races of the hardware mode.
"""
