def reference(x):
    return x[14::-2]
