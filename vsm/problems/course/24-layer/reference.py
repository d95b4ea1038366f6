def reference(x, weights, bias):
    return x @ weights.T + bias
