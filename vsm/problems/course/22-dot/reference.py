def reference(a, b):
    return (a * b).sum(axis=0)
