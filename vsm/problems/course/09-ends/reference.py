def reference(x):
    return x * [1, 0, 0, 1]
