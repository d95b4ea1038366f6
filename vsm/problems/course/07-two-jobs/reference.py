def reference(k, x):
    return k - 1, x * x
