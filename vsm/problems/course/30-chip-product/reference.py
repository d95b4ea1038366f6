def reference(x, weights):
    return x @ weights.T
