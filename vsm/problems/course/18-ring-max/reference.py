def reference(x):
    return x.max(axis=1, keepdims=True).repeat(4, axis=1)
