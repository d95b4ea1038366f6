def reference(x):
    return x.sum(axis=0)
